/* format_time.h: RFC 3339's time of day. The second 60 exists only at 23:59 in UTC, so after it the hour and the minute
 * leave one offset of each sign. A regular expression would have to list all 1,440 minutes. */
#pragma once

#include "text/constraint/automaton/automaton.h"

/* For a text of `before`, and then RFC 3339's full-time. No text of `before` may begin with another. It fails as
 * an_automaton_build does. */
an_code an_automaton_then_time(an_arena *arena, const an_automaton *before, int64_t *budget, const an_automaton **out,
                               an_error *error);
