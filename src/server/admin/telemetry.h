/* telemetry.h: the routes that read the metrics and flush the telemetry. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_admin_metrics, an_admin_flush;
