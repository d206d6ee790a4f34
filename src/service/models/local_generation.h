/* local_generation.h: an order's choices as streams of this machine's engine, read in turn on the caller's thread.
 *
 * Each choice holds a slot, but waits in no lane. The engine batches a model's streams, and the steps of several models
 * share the process's one pool of threads with any evaluation. These are entries of ops.h. */
#pragma once

#include "service/models/model_types.h"

an_code an_local_generation_start(an_call *call, const an_generation_order *order, an_generation **out);
an_code an_local_generation_next(an_generation *generation, an_generation_event *out);
void an_local_generation_free(an_generation *generation);
an_code an_local_generation_count_tokens(an_call *call, const an_generation_order *order, size_t *out);
