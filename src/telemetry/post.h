/* post.h: one HTTP request of a sink. It follows no redirect, so a key goes only where it was meant to. */
#pragma once

#include <curl/curl.h>
#include <stdatomic.h>

#include "base/memory.h"

/* An address that may be down, and when to try it again. */
typedef struct {
    char *url;
    struct curl_slist *headers;
    double timeout_s, not_before, backoff_s;
    bool retryable; /* the last failure may pass */
    an_error failure;
} an_post_destination;

typedef struct {
    CURLM *multi;
    _Atomic double hurry_until; /* when a flush must be over, or 0 */
} an_poster;

bool an_post_add_header(an_post_destination *to, const char *name, const char *value);
/* To `to->url` and `path`. True for a 2xx. While a flush waits, it takes at most half of the time that is left. */
bool an_post(an_poster *poster, an_post_destination *to, const char *path, const an_buffer *body, an_buffer *reply);
/* Counts a failure that the reply's text showed. */
void an_post_failed(an_post_destination *to, const char *why);
void an_post_destination_free(an_post_destination *to);
