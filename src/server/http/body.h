/* body.h: a request's bytes, within the limit on one body. */
#pragma once

#include "server/http/exchange.h"

an_code an_http_body_check_size(an_exchange *x, uint64_t bytes);
an_code an_http_body_add(an_exchange *x, const char *bytes, size_t length);
/* Undoes the Content-Encoding. */
an_code an_http_body_inflate(an_exchange *x);
