/* metadata.h: KServe's questions about the server. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_kserve_server, an_kserve_live, an_kserve_ready;
