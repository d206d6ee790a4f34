/* kernels.h: creating, describing and freeing compiled programs. A kernel has an id and lies under /raw/kernels; a
 * registered model has a name and lies under /models. Most handlers serve both. */
#pragma once

#include "server/http/exchange.h"
#include "service/programs/program_types.h"

/* Which of the two the exchange's route is about. */
an_catalog an_compute_catalog(const an_exchange *x);

typedef an_code an_compute_kernel_fn(an_exchange *x, an_lease *kernel);
/* Holds the kernel that the path names while `answer` runs. */
an_code an_compute_with_kernel(an_exchange *x, an_catalog catalog, an_compute_kernel_fn *answer);

an_http_handler an_compute_create_kernel, an_compute_register_model;
an_http_handler an_compute_list_kernels, an_compute_get_kernel, an_compute_delete_kernel, an_compute_reset_kernel;
