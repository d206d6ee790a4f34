/* resources.h: /v1/resources: the machine, its settings and its load. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_admin_resources;
