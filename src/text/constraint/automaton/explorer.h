/* explorer.h: makes an automaton from a function that describes one state at a time. The function names the states
 * with numbers of its own choosing. */
#pragma once

#include "text/constraint/automaton/automaton.h"

typedef struct an_explorer an_explorer;

/* Adds the state's edges in ascending order, and says whether a text that leads to it matches. */
typedef bool an_explorer_describe_fn(an_explorer *explorer, uint64_t state, const void *user);

void an_explorer_add(an_explorer *explorer, an_regex_range on, uint64_t to);
/* Fails as an_automaton_build does. */
an_code an_automaton_explore(an_arena *arena, an_explorer_describe_fn *describe, const void *user, uint64_t start,
                             int64_t *budget, const an_automaton **out, an_error *error);
