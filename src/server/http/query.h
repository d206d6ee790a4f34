/* query.h: a request's query, held to the parameters that its route takes. */
#pragma once

#include "server/http/exchange.h"

/* Decodes one parameter into the exchange's `query`, and sets its `format` from ?format=. `value` may be NULL. */
an_code an_http_query_add(an_exchange *x, const char *name, const char *value);
