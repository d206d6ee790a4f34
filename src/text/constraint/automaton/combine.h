/* combine.h: one automaton from two, and the smallest automaton for the same texts. */
#pragma once

#include "text/constraint/automaton/automaton.h"

typedef enum { AN_MATCH_EITHER, AN_MATCH_BOTH } an_automaton_combination;

/* Both take their work out of `*budget`, and fail with ANNEAL_LIMIT if that runs out. */
an_code an_automaton_combine(an_arena *arena, const an_automaton *a, const an_automaton *b,
                             an_automaton_combination how, int64_t *budget, const an_automaton **out, an_error *error);
an_code an_automaton_minimize(an_arena *arena, const an_automaton *a, int64_t *budget, const an_automaton **out,
                              an_error *error);
