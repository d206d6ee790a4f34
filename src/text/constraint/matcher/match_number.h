/* match_number.h: numbers. Each reading remembers how the digits so far compare with as many of its bounds'. */
#pragma once

#include "text/constraint/matcher/matcher_internal.h"

/* As an_json_step, for a byte of the number itself. */
bool an_json_step_number(an_json_state *state, uint8_t byte, an_trail *trail);
/* Whether the number, as it stands, meets this reading. */
bool an_json_number_may_end(const an_json_state *state, const an_json_reading *reading);
/* Ends the number if it meets any. */
bool an_json_end_number(an_json_state *state, an_trail *trail);
