/* openapi.h: /openapi.json is the files of the folder openapi, merged, with its paths written from the route table, so
 * that none can be left out. */
#pragma once

#include "server/http/exchange.h"
#include "server/http/route.h"

/* Adds the document's text to `out`. `keyed` says that the server has an API key. */
an_code an_openapi_build(const an_http_routes *table, bool keyed, an_buffer *out, an_error *error);

an_http_handler an_admin_openapi;
