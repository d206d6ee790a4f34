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

an_code an_url_decode(an_exchange *x, an_http_slice sent, const char *field, const char **out) {
    int length = 0;
    /* curl takes a length of 0 to mean the whole string. */
    char *decoded = curl_easy_unescape(NULL, sent.length ? sent.bytes : "", (int)sent.length, &length);
    *out = decoded ? an_arena_copy(&x->arena, decoded, (size_t)length) : NULL;
    curl_free(decoded);
    if (!*out) return an_exchange_no_memory(x);
    if (strlen(*out) == (size_t)length && an_is_utf8(*out, (size_t)length)) return ANNEAL_OK;
    return an_malformed(&x->call, field, "expected UTF-8 with no zero byte");
}
