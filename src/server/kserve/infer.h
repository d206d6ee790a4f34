/* infer.h: KServe's inference. A body is JSON, and then the binary tensors in the order that it lists them. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_kserve_infer;
