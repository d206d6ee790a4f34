/* prefixes.h: names for the beginnings of a prompt, by which a front finds a worker that has one in its cache.
 *
 * Whoever has such a name can confirm a guess at the text, so names are never stored in Redis. */
#pragma once

#include "base/json.h"
#include "service/models/model_types.h"

/* Names for the beginnings of the order's prompt, longest first. An order that goes on from another shares one, if its
 * model and its salt are the same. NULL if memory ran out. */
json_t *an_prefixes_of(const an_generation_order *order);
