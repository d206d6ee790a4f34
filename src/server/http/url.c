#include "server/http/url.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <strings.h>

#include "base/utf8.h"

bool an_url_read_origin(const char *url, an_url_origin *out) {
    char *host = NULL, *port = NULL, *user = NULL;
    *out = (an_url_origin){.secure = strncasecmp(url, "https://", 8) == 0};
    CURLU *parts = out->secure || strncasecmp(url, "http://", 7) == 0 ? curl_url() : NULL;
    bool valid = parts && !curl_url_set(parts, CURLUPART_URL, url, 0) &&
                 !curl_url_get(parts, CURLUPART_HOST, &host, 0) &&
                 !curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) &&
                 curl_url_get(parts, CURLUPART_USER, &user, 0) == CURLUE_NO_USER && strlen(host) < sizeof out->host;
    if (valid) {
        memcpy(out->host, host, strlen(host));
        out->port = strtol(port, NULL, 10);
    }
    curl_free(host);
    curl_free(port);
    curl_free(user);
    curl_url_cleanup(parts);
    return valid;
}

/* A copy in the arena, or NULL if memory ran out. */
static const char *unescape(an_arena *arena, an_http_slice sent, size_t *length) {
    *length = sent.length;
    if (!memchr(sent.bytes, '%', sent.length)) return an_arena_copy(arena, sent.bytes, sent.length);
    int decoded_length = 0;
    char *decoded = curl_easy_unescape(NULL, sent.bytes, (int)sent.length, &decoded_length);
    *length = (size_t)decoded_length;
    const char *copy = decoded ? an_arena_copy(arena, decoded, *length) : NULL;
    curl_free(decoded);
    return copy;
}

an_code an_url_decode(an_exchange *x, an_http_slice sent, const char *field, const char **out) {
    size_t length;
    *out = unescape(&x->arena, sent, &length);
    if (!*out) return an_exchange_no_memory(x);
    if (strlen(*out) == length && an_is_utf8(*out, length)) return ANNEAL_OK;
    return an_malformed(&x->call, field, "expected UTF-8 with no zero byte");
}
