/* levels.h: what the end of a key or a value does to the array or object that holds it. */
#pragma once

#include "text/constraint/matcher/matcher_internal.h"

/* Puts a copy of the state's level in its place, with no readings yet, and gives the room for them. */
an_json_reading *an_json_renew_level(an_json_state *state, an_trail *trail, an_json_level **out);
/* For qsort, on pointers to rules. A value's readings are in this order. */
int an_json_compare_rules(const void *a, const void *b);

/* The value or key in hand has ended, with the leaf as its readings. Both answer as an_json_step does. */
bool an_json_end_value(an_json_state *state, an_trail *trail);
bool an_json_end_key(an_json_state *state, an_trail *trail);

/* Whether the object may go on with this one of its words, or with a name that is not among them. */
bool an_json_may_name(const an_json_level *level, const an_json_reading *object, uint32_t word);
static inline bool an_json_may_name_other(const an_json_reading *object) {
    return !object->missing && an_schema_takes_others(object->shape);
}
