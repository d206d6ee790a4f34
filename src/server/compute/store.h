/* store.h: the routes of the tensor store. */
#pragma once

#include "server/http/exchange.h"

an_http_handler an_compute_put_tensor, an_compute_list_tensors, an_compute_get_tensor, an_compute_delete_tensor;
