/* router.h: finds a path in a route table. */
#pragma once

#include "server/http/exchange.h"
#include "server/http/route.h"

/* Every path has one, even if it has no route. */
const an_http_protocol *an_router_protocol(const an_http_routes *table, const char *path);
/* Sets the exchange's route and the path's parameters, or fails as an unknown path or a wrong method. */
an_code an_router_find(an_exchange *x, const an_http_routes *table, const char *method, const char *path);
