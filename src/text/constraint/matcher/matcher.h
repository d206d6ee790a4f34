/* matcher.h: follows a JSON text a byte at a time, and takes a byte only if the text can still be ended validly.
 *
 * However a schema branches, all its readings of a text agree on where strings and brackets are. So there is one
 * stack, and each level of it holds the readings that are still open: the cost does not multiply with depth. A step
 * changes nothing that the old state points to, so to go back is to keep a copy, and to rewind the trail. */
#pragma once

#include "text/constraint/matcher/matcher_internal.h"

/* Each is false if the byte cannot come next, or the trail has failed. The state is then of no further use. */
bool an_json_start(an_json_state *state, const an_schema_rule *rule, an_trail *trail);
/* For a value that a printer indents by one more level. */
bool an_json_start_inside(an_json_state *state, const an_schema_rule *rule, an_trail *trail);
bool an_json_step(an_json_state *state, uint8_t byte, an_trail *trail);
/* Call it between tokens. It starts the count of work afresh, and may move the state and drop the rest of the trail, so
 * no other state or mark outlives it. `state` is NULL outside JSON. */
void an_json_checkpoint(an_json_state *state, an_trail *trail);
/* Whether the text is whole as it stands. Only a number can be that and yet go on. */
bool an_json_may_end(const an_json_state *state);
/* The next byte of the white space that a model most likely writes here; 0 for none, and -1 if there is no telling. */
int an_json_usual_gap(const an_json_state *state);
