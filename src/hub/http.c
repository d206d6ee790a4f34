#include "hub/http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "hub/environment.h"

enum { MAX_REDIRECTS = 10, RECEIVE_BUFFER = 256 << 10 };

/* "scheme://host:port". */
typedef struct {
    char text[320];
} origin;

struct an_hub_http {
    CURL *curl;
    an_hub_path endpoint;
    origin home;
    an_buffer authorization;
    char fault[CURL_ERROR_SIZE];
};

/* One request and its reply; a redirect makes another. */
typedef struct {
    const an_hub_http_request *request;
    an_hub_http_reply *reply;
    an_code written; /* what the request's `write` last gave */
    an_error *error;
    size_t reason_bytes;
} exchange;

static bool starts_with(const char *text, const char *start) { return strncasecmp(text, start, strlen(start)) == 0; }

static an_code find_origin(const char *address, origin *out, an_error *error) {
    char *scheme = NULL, *host = NULL, *port = NULL;
    CURLU *url = curl_url();
    bool found = url && !curl_url_set(url, CURLUPART_URL, address, 0) &&
                 !curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) && !curl_url_get(url, CURLUPART_HOST, &host, 0) &&
                 !curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) &&
                 snprintf(out->text, sizeof out->text, "%s://%s:%s", scheme, host, port) < (int)sizeof out->text;
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(url);
    return found ? ANNEAL_OK
                 : an_fail(error, ANNEAL_INVALID, "'%.*s' is not a web address", (int)strcspn(address, "?"), address);
}

/* ---- Reading a reply ---- */

/* The value if `line` is that header, else NULL. */
static const char *header_value(const char *line, const char *name) {
    return starts_with(line, name) ? line + strlen(name) + strspn(line + strlen(name), " \t") : NULL;
}

static void take_text(const char *line, const char *name, char *to, size_t size) {
    const char *value = header_value(line, name);
    if (value) (void)snprintf(to, size, "%s", value);
}

/* Drops the quotes and the mark of a weak tag. */
static void take_tag(const char *line, const char *name, char *to, size_t size) {
    const char *value = header_value(line, name);
    if (!value) return;
    if (starts_with(value, "W/")) value += 2;
    if (*value == '"') value++;
    (void)snprintf(to, size, "%.*s", (int)strcspn(value, "\""), value);
}

static void take_number(const char *line, const char *name, int64_t *to) {
    const char *value = header_value(line, name);
    if (value && *value >= '0' && *value <= '9') *to = strtoll(value, NULL, 10);
}

static size_t on_header(const char *bytes, size_t size, size_t count, void *user) {
    an_hub_http_reply *reply = ((exchange *)user)->reply;
    char line[512];
    (void)snprintf(line, sizeof line, "%.*s", (int)an_min(size * count, sizeof line), bytes);
    line[strcspn(line, "\r\n")] = '\0';
    if (starts_with(line, "HTTP/")) {
        reply->status = strtol(line + strcspn(line, " "), NULL, 10);
        reply->tag[0] = '\0';
        reply->size = reply->range_start = reply->retry_after_s = -1;
    }
    take_text(line, "X-Repo-Commit:", reply->commit, sizeof reply->commit);
    take_text(line, "X-Error-Code:", reply->error_code, sizeof reply->error_code);
    take_text(line, "X-Error-Message:", reply->error_message, sizeof reply->error_message);
    take_tag(line, "X-Linked-Etag:", reply->linked_tag, sizeof reply->linked_tag);
    take_tag(line, "ETag:", reply->tag, sizeof reply->tag);
    take_number(line, "X-Linked-Size:", &reply->linked_size);
    take_number(line, "Content-Length:", &reply->size);
    take_number(line, "Retry-After:", &reply->retry_after_s);
    const char *range = header_value(line, "Content-Range:");
    if (range) take_number(range, "bytes", &reply->range_start);
    return size * count;
}

/* A proxy or mirror explains a refusal in the body, where the hub would use a header. A web page is of no use. */
static void take_reason(exchange *turn, const char *bytes, size_t length) {
    char *message = turn->reply->error_message;
    if (turn->reply->status >= 400 && !turn->reason_bytes && !*message && length && bytes[0] != '<') {
        (void)snprintf(message, sizeof turn->reply->error_message, "%.*s", (int)length, bytes);
        message[strcspn(message, "\r\n")] = '\0';
    }
    turn->reason_bytes += length;
}

static size_t on_body(const char *bytes, size_t size, size_t count, void *user) {
    exchange *turn = user;
    size_t length = size * count;
    if (turn->reply->status != 200 && turn->reply->status != 206) {
        take_reason(turn, bytes, length);
        return length;
    }
    turn->written = turn->request->write(turn->reply, bytes, length, turn->request->user, turn->error);
    return turn->written == ANNEAL_OK ? length : 0;
}

/* ---- The client ---- */

static an_code configure(an_hub_http *http, an_error *error) {
    AN_TRY(an_hub_endpoint(&http->endpoint, error));
    AN_TRY(find_origin(http->endpoint.text, &http->home, error));
    AN_TRY(an_hub_authorization(&http->authorization, error));
    CURL *curl = curl_easy_init();
    http->curl = curl;
    if (!curl) return an_fail(error, ANNEAL_UNAVAILABLE, "libcurl did not start");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "anneal/" ANNEAL_VERSION);
    /* Sizes and offsets must count the file's own bytes. A body that is compressed anyway is still decoded. */
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, an_hub_timeout());
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, an_hub_timeout());
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->fault);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    /* The curl program reads these variables, but its library does not. */
    const char *bundle = an_hub_variable("CURL_CA_BUNDLE", "SSL_CERT_FILE");
    const char *folder = an_hub_variable("SSL_CERT_DIR", NULL);
    if (bundle) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    if (folder) curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
    return ANNEAL_OK;
}

an_code an_hub_http_new(an_hub_http **out, an_error *error) {
    *out = NULL;
    an_hub_http *http = calloc(1, sizeof *http);
    if (!http) return an_no_memory(error);
    an_code code = configure(http, error);
    if (code == ANNEAL_OK)
        *out = http;
    else
        an_hub_http_free(http);
    return code;
}

void an_hub_http_limit_wait(an_hub_http *http, long seconds) {
    if (seconds > an_hub_timeout()) return;
    curl_easy_setopt(http->curl, CURLOPT_CONNECTTIMEOUT, seconds);
    curl_easy_setopt(http->curl, CURLOPT_LOW_SPEED_TIME, seconds);
}

void an_hub_http_free(an_hub_http *http) {
    if (!http) return;
    curl_easy_cleanup(http->curl);
    an_buffer_free(&http->authorization);
    free(http);
}

const char *an_hub_http_endpoint(const an_hub_http *http) { return http->endpoint.text; }

bool an_hub_http_has_token(const an_hub_http *http) { return http->authorization.length > 0; }

/* Whether a failure may pass by itself. An unknown host or a refused connection does not count, since someone with no
 * network should hear so at once. */
static bool may_pass(CURLcode result) {
    static const CURLcode passing[] = {CURLE_PARTIAL_FILE, CURLE_OPERATION_TIMEDOUT, CURLE_GOT_NOTHING,
                                       CURLE_SEND_ERROR,   CURLE_RECV_ERROR,         CURLE_HTTP2,
                                       CURLE_HTTP2_STREAM};
    for (size_t i = 0; i < AN_COUNT(passing); i++)
        if (result == passing[i]) return true;
    return false;
}

static an_code send_once(an_hub_http *http, const char *address, exchange *turn, an_error *error) {
    origin target;
    AN_TRY(find_origin(address, &target, error));
    bool plain_allowed = starts_with(http->home.text, "http:");
    if (!starts_with(target.text, "https:") && !(plain_allowed && starts_with(target.text, "http:")))
        return an_fail(error, ANNEAL_INVALID, "refused a redirect to %s, which is not HTTPS", target.text);
    struct curl_slist *headers = NULL;
    if (an_hub_http_has_token(http) && strcasecmp(target.text, http->home.text) == 0) {
        headers = curl_slist_append(NULL, http->authorization.data);
        if (!headers) return an_no_memory(error);
    }
    char range[32];
    (void)snprintf(range, sizeof range, "%" PRIu64 "-", turn->request->offset);
    CURL *curl = http->curl;
    if (turn->request->write)
        curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    else
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_RANGE, turn->request->offset ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, turn);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, turn);
    CURLcode result = curl_easy_setopt(curl, CURLOPT_URL, address);
    if (result == CURLE_OK) result = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    AN_TRY(turn->written);
    long status = turn->reply->status;
    turn->reply->worth_retrying =
        result == CURLE_OK ? status == 408 || status == 429 || status >= 500 : may_pass(result);
    if (result == CURLE_OK) return ANNEAL_OK;
    return an_fail(error, ANNEAL_IO, "the connection to %s failed: %s", target.text,
                   http->fault[0] ? http->fault : curl_easy_strerror(result));
}

/* Where the last reply points, or NULL if it is the answer. A redirect that describes the file answers a HEAD. */
static const char *next_address(an_hub_http *http, const exchange *turn) {
    char *location = NULL;
    if (!turn->request->write && turn->reply->linked_tag[0] && turn->reply->linked_size >= 0) return NULL;
    return curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &location) == CURLE_OK ? location : NULL;
}

an_code an_hub_http_send(an_hub_http *http, const an_hub_http_request *request, an_hub_http_reply *reply,
                         an_error *error) {
    *reply = (an_hub_http_reply){.linked_size = -1, .retry_after_s = -1};
    const char *start = http->endpoint.text, *rest = request->path;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        exchange turn = {.request = request, .reply = reply, .error = error};
        an_buffer address = {0};
        an_buffer_printf(&address, "%s%s", start, rest);
        an_code code = address.failed ? an_no_memory(error) : send_once(http, address.data, &turn, error);
        an_buffer_free(&address);
        if (code != ANNEAL_OK) return code;
        start = next_address(http, &turn);
        rest = "";
        if (!start) return ANNEAL_OK;
    }
    return an_fail(error, ANNEAL_IO, "%s redirected more than %d times", http->home.text, MAX_REDIRECTS);
}
