/* generation.h: a reply that a worker makes. Its first message has the "view", and each of the others is an event.
 *
 * These are entries of ops.h. */
#pragma once

#include "service/models/model_types.h"

an_code an_front_generation_start(an_call *call, const an_generation_order *order, an_generation **out);
an_code an_front_generation_next(an_generation *generation, an_generation_event *out);
void an_front_generation_free(an_generation *generation);
an_code an_front_generation_count_tokens(an_call *call, const an_generation_order *order, size_t *out);
