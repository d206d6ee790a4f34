/* models.h: KServe's questions about the registered models. Each has the one version, "1". */
#pragma once

#include "server/compute/kernels.h"
#include "server/http/exchange.h"

/* Holds the model and version that the path names while `answer` runs. */
an_code an_kserve_with_model(an_exchange *x, an_compute_kernel_fn *answer);

an_http_handler an_kserve_model, an_kserve_model_ready, an_kserve_config, an_kserve_stats;
an_http_handler an_kserve_index, an_kserve_load, an_kserve_unload;
