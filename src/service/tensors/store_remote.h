/* store_remote.h: the store's tier in Redis, for store.c. An id there is remote:HOST:TID. */
#pragma once

#include "service/tensors/store.h"

/* Fills in the id. `is_redis` in the failure tells a tier that is down from one that is full. */
an_code an_remote_put(an_call *call, const char *tid, double ttl, an_stored *stored);
/* These fail for a host that is not the configured one, without contacting any. */
an_code an_remote_get(an_call *call, const char *id, an_stored *out);
an_code an_remote_remove(an_call *call, const char *id);
an_code an_each_remote(an_call *call, an_stored_fn *visit, void *user);

an_code an_no_tensor(an_call *call, const char *id);
