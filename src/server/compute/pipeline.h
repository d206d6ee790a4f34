/* pipeline.h: /pipeline, which runs kernels and models in a chain. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_compute_pipeline;
