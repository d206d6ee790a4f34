/* url.h: the parts of an address. */
#pragma once

#include "server/http/exchange.h"

typedef struct {
    char host[256]; /* an IPv6 address keeps its brackets */
    long port;
    bool secure;
} an_url_origin;

/* Reads an http or https address, which may have a path but no user name. */
bool an_url_read_origin(const char *url, an_url_origin *out);
/* Undoes the percent escapes, into the exchange's arena. The result must be text, and a failure names `field`. */
an_code an_url_decode(an_exchange *x, an_http_slice sent, const char *field, const char **out);
