/* subsets.h: makes an automaton for the texts in which each of several expressions matches. */
#pragma once

#include "text/constraint/automaton/automaton.h"

/* Takes its work out of `*budget`, and fails with ANNEAL_LIMIT if that runs out. */
an_code an_automaton_build(an_arena *arena, const an_regex *const *all, size_t count, int64_t *budget,
                           const an_automaton **out, an_error *error);
