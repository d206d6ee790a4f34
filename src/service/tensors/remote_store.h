/* remote_store.h: the tensor store's tier in Redis. An id there is remote:HOST:TID. */
#pragma once

#include "service/core/redis.h"
#include "service/tensors/stored.h"

/* As an_redis_open, with the store's script. */
an_code an_remote_store_open(const char *url, an_telemetry *telemetry, an_redis **out, an_error *error);

/* Fills in the id. `is_redis` in the failure tells a tier that is down from one that is full. */
an_code an_remote_store_put(an_redis *redis, an_call *call, const char *tid, double ttl, an_stored_tensor *stored);
/* These two fail, without contacting any host, if `redis` is NULL or the id names another host. */
an_code an_remote_store_get(an_redis *redis, an_call *call, const char *id, an_stored_tensor *out);
an_code an_remote_store_remove(an_redis *redis, an_call *call, const char *id);
an_code an_remote_store_each(an_redis *redis, an_call *call, an_stored_visit_fn *visit, void *user);
