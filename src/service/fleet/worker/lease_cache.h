/* lease_cache.h: a worker compiles a source when a job first needs it, and keeps the lease while Redis keeps the
 * source. */
#pragma once

#include "service/fleet/worker/worker_internal.h"

/* A lease of the source that has this name in Redis, compiled if need be. Release `*out`. */
an_code an_lease_cache_get(an_fleet_task *task, const char *source, const char *backends, an_lease **out);
void an_lease_cache_evict(an_fleet_worker *worker, const an_lease *lease);
/* Evicts those whose source has left Redis. */
void an_lease_cache_prune(an_fleet_worker *worker);
void an_lease_cache_free(an_fleet_worker *worker);
