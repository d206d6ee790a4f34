/* headers.h: a request's headers. */
#pragma once

#include "server/http/exchange.h"

/* NULL if the request has none. */
const char *an_http_header(const an_exchange *x, const char *name);
/* The last value of a header that may be repeated, or NULL. */
const char *an_http_last_header(const an_exchange *x, const char *name);
/* A number from 0 up. `*out` is unchanged if the request has none. */
an_code an_http_number_header(an_exchange *x, const char *name, bool whole, double *out);
