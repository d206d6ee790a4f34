/* http.h: requests to the hub. Redirects are followed here, not by libcurl, so that the hub's headers can be read on
 * the way and the token goes only to the endpoint's own scheme, host and port. */
#pragma once

#include "base/error.h"

typedef struct an_hub_http an_hub_http;

/* Reads the endpoint, token and certificates from the environment. */
an_code an_hub_http_new(an_hub_http **out, an_error *error);
/* Gives up on a silent server after so many seconds, unless the usual time is shorter. */
void an_hub_http_limit_wait(an_hub_http *http, long seconds);
void an_hub_http_free(an_hub_http *http);
const char *an_hub_http_endpoint(const an_hub_http *http);
bool an_hub_http_has_token(const an_hub_http *http);

/* Headers are empty if absent, and sizes -1. */
typedef struct {
    long status;
    bool worth_retrying; /* the failure may pass by itself */
    /* The last value seen along the redirects */
    char commit[80], linked_tag[80], error_code[40], error_message[300];
    int64_t linked_size;
    /* From the last reply alone */
    char tag[80];
    int64_t size, range_start, retry_after_s;
} an_hub_http_reply;

typedef struct {
    const char *path; /* after the endpoint, already encoded */
    uint64_t offset;  /* asks for the bytes from here on */
    /* Takes the body of a 200 or 206 reply, piece by piece. NULL makes it a HEAD request. */
    an_code (*write)(const an_hub_http_reply *reply, const char *bytes, size_t length, void *user, an_error *error);
    void *user;
} an_hub_http_request;

/* Any status is success here; failure is for the connection and for `write`. */
an_code an_hub_http_send(an_hub_http *http, const an_hub_http_request *request, an_hub_http_reply *reply,
                         an_error *error);
