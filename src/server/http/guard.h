/* guard.h: who may call. A web page can send requests to any address, which its Origin header gives away. It can also
 * read the replies by pointing its own name at that address, which its Host header gives away. */
#pragma once

#include "server/http/exchange.h"
#include "server/http/server_internal.h"

/* Checks the settings that say who may call, and fills in the names that the server answers to. */
an_code an_guard_prepare(an_server *server, bool loopback, an_error *error);
/* Checks Host and Origin. */
an_code an_guard_check_site(an_exchange *x);
an_code an_guard_check_key(an_exchange *x);
