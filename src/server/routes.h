/* routes.h: the one table of routes. A protocol is a folder beside this file, and its rows in that table. */
#pragma once

#include "server/http/route.h"

extern const an_http_routes an_server_routes;
