#include "server/chat/cache_salt.h"

#include <netdb.h>
#include <sys/socket.h>

#include "hub/digest.h"
#include "server/http/headers.h"
#include "server/http/server_internal.h"
#include "service/core/listen.h"
#include "service/core/random_name.h"
#include "service/core/table.h"

typedef struct {
    const char *kind, *name; /* the kind is NULL if nothing tells this caller from others */
} identity;

/* Only a proxy on this machine is believed. It adds the address that it saw after whatever its client sent. */
static identity named_by_proxy(const an_exchange *x) {
    const char *login = an_http_last_header(x, "Tailscale-User-Login"),
               *forwarded = an_http_last_header(x, "X-Forwarded-For");
    if (login && *login) return (identity){"login", login};
    const char *comma = forwarded ? strrchr(forwarded, ',') : NULL;
    if (comma) forwarded = comma + 1 + strspn(comma + 1, " \t");
    return forwarded && *forwarded ? (identity){"forwarded", forwarded} : (identity){NULL, ""};
}

an_code an_chat_cache_salt(an_exchange *x, const char *salt, const char **out) {
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    char address[128];
    if (getpeername(x->socket, (struct sockaddr *)&peer, &size) != 0 ||
        getnameinfo((struct sockaddr *)&peer, size, address, sizeof address, NULL, 0, NI_NUMERICHOST) != 0)
        return an_refuse(&x->call, AN_ABANDONED, "the client has left");
    identity caller = an_is_loopback((struct sockaddr *)&peer) ? named_by_proxy(x) : (identity){NULL, ""};
    an_random_name unique;
    if (!salt) salt = "";
    if (!caller.kind && (*salt || !x->server->settings.public_endpoint)) caller = (identity){"peer", address};
    if (!caller.kind) { /* the peer may be a proxy for everybody, so the request shares with no other */
        AN_TRY(an_random_name_new(&unique, AN_ERROR(&x->call)));
        caller = (identity){"request", unique.text};
    }
    an_sha256 *digest = an_arena_alloc(&x->arena, sizeof *digest);
    if (!digest) return an_exchange_no_memory(x);
    *out = digest->text;
    an_digest_part parts[] = {
        {caller.kind, strlen(caller.kind)}, {caller.name, strlen(caller.name)}, {salt, strlen(salt)}};
    return an_digest_parts(parts, AN_COUNT(parts), digest, AN_ERROR(&x->call));
}
