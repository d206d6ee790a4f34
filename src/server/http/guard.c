#include "server/http/guard.h"

#include <arpa/inet.h>
#include <strings.h>
#include <unistd.h>

#include "server/http/headers.h"
#include "server/http/settings.h"
#include "server/http/url.h"

static bool is_visible_ascii(const char *text) {
    while (*text > ' ' && *text <= '~') text++;
    return !*text;
}

an_code an_guard_prepare(an_server *server, bool loopback, an_error *error) {
    const an_server_settings *s = &server->settings;
    if (s->api_key && (!s->api_key[0] || !is_visible_ascii(s->api_key)))
        return an_fail(error, ANNEAL_INVALID, "the API key must be one or more ASCII characters, with no space");
    if (!loopback && !s->api_key && !s->allow_unauthenticated)
        return an_fail(error, ANNEAL_INVALID,
                       "other machines can reach %.100s: give --api-key, or --allow-unauthenticated", s->host);
    if (s->public_endpoint &&
        (!is_visible_ascii(s->public_endpoint) || !an_url_read_origin(s->public_endpoint, &server->public_origin)))
        return an_fail(error, ANNEAL_INVALID,
                       "the public endpoint (--public-endpoint or ANE_PUBLIC_ENDPOINT) must be an "
                       "http:// or https:// address, with no user name");
    if (s->public_endpoint && !s->api_key && !s->allow_unauthenticated)
        return an_fail(
            error, ANNEAL_INVALID,
            "other machines can reach the public endpoint %.100s: give --api-key, or --allow-unauthenticated",
            s->public_endpoint);
    if (s->allowed_hosts && strpbrk(s->allowed_hosts, ":/*"))
        return an_fail(error, ANNEAL_INVALID,
                       "--allowed-hosts takes whole names between commas, with no scheme or port");
    if (gethostname(server->machine_name, sizeof server->machine_name - 1) != 0) server->machine_name[0] = '\0';
    return ANNEAL_OK;
}

/* ---- Host and Origin ---- */

static bool is_listed(const char *name, size_t length, const char *list) {
    if (!list) return false;
    for (;;) {
        list += strspn(list, ", ");
        size_t item = strcspn(list, ", ");
        if (!item) return false;
        if (item == length && strncasecmp(list, name, length) == 0) return true;
        list += item;
    }
}

/* Any numeric address passes, since only a name can be pointed here by the owner of a page. */
static bool is_own_host(const an_server *server, const char *host) {
    if (host[0] == '[') return true;
    char name[256];
    size_t length = strcspn(host, ":");
    if (length && host[length - 1] == '.') length--;
    if (length >= sizeof name) return false;
    memcpy(name, host, length);
    name[length] = '\0';
    const char *lists[] = {"localhost", server->settings.host, server->machine_name, server->public_origin.host,
                           server->settings.allowed_hosts};
    for (size_t i = 0; i < AN_COUNT(lists); i++)
        if (is_listed(name, length, lists[i])) return true;
    return inet_pton(AF_INET, name, &(struct in_addr){0}) == 1;
}

static bool is_own_origin(const an_server *server, const char *origin, const char *host) {
    const char *authority = strstr(origin, "://");
    if (authority && host && strcasecmp(authority + 3, host) == 0) return true;
    const an_url_origin *own = &server->public_origin;
    an_url_origin sent;
    return an_url_read_origin(origin, &sent) && strcasecmp(sent.host, own->host) == 0 && sent.port == own->port &&
           sent.secure == own->secure;
}

an_code an_guard_check_site(an_exchange *x) {
    const char *host = an_http_header(x, "Host"), *origin = an_http_header(x, "Origin");
    if (host && !is_own_host(x->server, host))
        return an_refuse(&x->call, AN_FORBIDDEN,
                         "this server does not answer to the Host \"%.100s\"; start it with that address in "
                         "ANE_PUBLIC_ENDPOINT, or the name in --allowed-hosts",
                         host);
    if (origin && !is_own_origin(x->server, origin, host))
        return an_refuse(&x->call, AN_FORBIDDEN, "pages from the Origin \"%.100s\" may not call this server", origin);
    return ANNEAL_OK;
}

/* ---- The key ---- */

/* Its time depends only on the length of what was sent. */
static bool is_key(const char *sent, const char *key) {
    if (!sent) return false;
    size_t length = strlen(sent), key_length = strlen(key);
    volatile size_t difference = length ^ key_length;
    for (size_t i = 0; i < length; i++) difference |= (unsigned char)(sent[i] ^ key[i % key_length]);
    return !difference;
}

an_code an_guard_check_key(an_exchange *x) {
    const char *key = x->server->settings.api_key;
    if (!key) return ANNEAL_OK;
    const char *bearer = an_http_header(x, "Authorization"), *plain = an_http_header(x, "X-Api-Key");
    bearer = bearer && strncasecmp(bearer, "Bearer ", 7) == 0 ? bearer + 6 + strspn(bearer + 6, " ") : NULL;
    if (is_key(bearer, key) || is_key(plain, key)) return ANNEAL_OK;
    return an_refuse(&x->call, AN_UNAUTHORISED, "%s",
                     bearer || plain ? "the API key is wrong" : "send the API key as Authorization: Bearer KEY");
}
