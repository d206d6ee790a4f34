#include "telemetry/post.h"

#include <stdlib.h>

#include "base/clock.h"

enum { LONGEST_REPLY = 1 << 20, POLL_MS = 20 };
static const double FIRST_BACKOFF_S = 2, LONGEST_BACKOFF_S = 60;

bool an_post_add_header(an_post_destination *to, const char *name, const char *value) {
    an_buffer line = {0};
    an_buffer_printf(&line, "%s: %s", name, value);
    struct curl_slist *more =
        line.data && !strpbrk(line.data, "\r\n") ? curl_slist_append(to->headers, line.data) : NULL;
    an_buffer_free(&line);
    if (more) to->headers = more;
    return more != NULL;
}

void an_post_destination_free(an_post_destination *to) {
    free(to->url);
    curl_slist_free_all(to->headers);
}

void an_post_failed(an_post_destination *to, const char *why) {
    an_error_set(&to->failure, ANNEAL_IO, "%s", why);
    to->backoff_s = fmin(fmax(2 * to->backoff_s, FIRST_BACKOFF_S), LONGEST_BACKOFF_S);
    to->not_before = an_now() + to->backoff_s;
}

static size_t take_reply(char *bytes, size_t size, size_t count, void *user) {
    an_buffer *reply = user;
    if (reply && reply->length < LONGEST_REPLY) an_buffer_add(reply, bytes, size * count);
    return size * count;
}

static CURLcode perform(an_poster *poster, CURL *request, double timeout_s) {
    if (curl_multi_add_handle(poster->multi, request) != CURLM_OK) return CURLE_OUT_OF_MEMORY;
    double until = an_now() + timeout_s;
    for (;;) {
        int running = 0;
        CURLMcode state = curl_multi_perform(poster->multi, &running);
        if (state != CURLM_OK || !running || an_now() >= until) break;
        double hurry_until = atomic_load(&poster->hurry_until);
        if (hurry_until > 0) until = fmin(until, (an_now() + hurry_until) / 2);
        (void)curl_multi_poll(poster->multi, NULL, 0, POLL_MS, NULL);
    }
    const CURLMsg *done = curl_multi_info_read(poster->multi, &(int){0});
    CURLcode code = done ? done->data.result : CURLE_OPERATION_TIMEDOUT;
    (void)curl_multi_remove_handle(poster->multi, request);
    return code;
}

static bool prepare(CURL *request, const an_post_destination *to, const char *url, const an_buffer *body,
                    an_buffer *reply) {
    return request && url && !body->failed && !curl_easy_setopt(request, CURLOPT_URL, url) &&
           !curl_easy_setopt(request, CURLOPT_HTTPHEADER, to->headers) &&
           !curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L) &&
           !curl_easy_setopt(request, CURLOPT_USERAGENT, "anneal/" ANNEAL_VERSION) &&
           !curl_easy_setopt(request, CURLOPT_POSTFIELDSIZE, (long)body->length) &&
           !curl_easy_setopt(request, CURLOPT_POSTFIELDS, body->data) &&
           !curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, take_reply) &&
           !curl_easy_setopt(request, CURLOPT_WRITEDATA, reply);
}

bool an_post(an_poster *poster, an_post_destination *to, const char *path, const an_buffer *body, an_buffer *reply) {
    an_buffer url = {0};
    an_buffer_printf(&url, "%s%s", to->url, path);
    CURL *request = curl_easy_init();
    CURLcode code =
        prepare(request, to, url.data, body, reply) ? perform(poster, request, to->timeout_s) : CURLE_OUT_OF_MEMORY;
    long status = 0;
    curl_off_t retry_after = 0;
    if (code == CURLE_OK) {
        (void)curl_easy_getinfo(request, CURLINFO_RESPONSE_CODE, &status);
        (void)curl_easy_getinfo(request, CURLINFO_RETRY_AFTER, &retry_after);
    }
    curl_easy_cleanup(request);
    an_buffer_free(&url);
    if (status / 100 == 2) {
        to->backoff_s = to->not_before = 0;
        return true;
    }
    an_error why;
    an_error_set(&why, ANNEAL_IO, "it answered %ld", status);
    an_post_failed(to, code == CURLE_OK ? why.message : curl_easy_strerror(code));
    to->not_before = fmax(to->not_before, an_now() + (double)retry_after);
    to->retryable = !status || status == 429 || (status >= 502 && status <= 504);
    return false;
}
