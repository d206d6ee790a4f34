/* store.h: tensors kept on the server between requests. When it is full it refuses; it never drops one early. */
#pragma once

#include "service/tensors/stored.h"

/* For the service's own start and end. Close it even after a failure. */
an_code an_tensor_store_open(an_service *service, an_error *error);
void an_tensor_store_close(an_service *service);
/* Frees the local tensors that have expired. */
void an_tensor_store_prune(an_service *service);

/* These two give a copy, whose `item` must be freed. A `ttl` of 0 is the service's own, which is also the longest.
 * `fallback` says why it is in the local tier, if that is because the remote one failed; start it from {0}. */
an_code an_tensor_store_put(an_call *call, const an_item *item, double ttl, an_stored_tensor *out, an_error *fallback);
an_code an_tensor_store_get(an_call *call, const char *id, an_stored_tensor *out);
an_code an_tensor_store_remove(an_call *call, const char *id);

/* The local ones, oldest first, and then the remote ones. It fails only for those. */
an_code an_tensor_store_each(an_call *call, an_stored_visit_fn *visit, void *user);
