/* generation.h: the one request, and the one stream of events, behind every chat protocol. */
#pragma once

#include "service/models/models.h"

/* Admits the order, loads the model if need be, and makes every check. Free `*out` even after a failure. */
an_code an_generation_start(an_call *call, const an_generation_order *order, an_generation **out);
an_generation_view an_generation_describe(const an_generation *generation);
/* Waits for the next event of any choice. */
an_code an_generation_next(an_generation *generation, an_generation_event *out);
/* Stops the work that is left. Accepts NULL. */
void an_generation_free(an_generation *generation);

/* The tokens in the first choice's prompt, whether it fits or not. */
an_code an_generation_count_tokens(an_call *call, const an_generation_order *order, size_t *out);
