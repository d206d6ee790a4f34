/* model_eviction.h: which models leave memory, and how room is made for another.
 *
 * A model is never freed while a request uses it. It is retired, so that nobody new gets it, and its last user frees
 * it. Each function here needs the service's lock, and may let it go for a time. */
#pragma once

#include "service/models/model_cache_internal.h"

/* If it has no user, this frees it. */
void an_eviction_retire(an_service *service, an_cached_model *cached);
/* Retires the idle models that have been kept for long enough, and any that stand in the way of a reply. */
void an_eviction_prune(an_service *service);
/* Waits until the cache changes, or for a moment. It fails if the call should stop. */
an_code an_eviction_await_change(an_call *call);
/* Takes one step towards more room for `cached`: it retires another model, or waits for one that is leaving. */
an_code an_eviction_displace_another(an_call *call, const an_cached_model *cached);
/* Reserves these bytes in the budget for `cached`, and waits until other models and their caches have given them up. */
an_code an_eviction_make_room(an_call *call, an_cached_model *cached, uint64_t text_bytes, uint64_t model_bytes);
