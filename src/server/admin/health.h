/* health.h: whether the server takes work. */
#pragma once

#include "server/http/exchange.h"

/* Fails unless it does. */
an_code an_admin_check_ready(an_exchange *x);

an_http_handler an_admin_health;
