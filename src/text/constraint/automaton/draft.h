/* draft.h: an automaton while it grows. */
#pragma once

#include "text/constraint/automaton/automaton.h"

/* An automaton that is written a state at a time, in order. Start from {0}. */
typedef struct {
    uint32_t *first_edge, *distance;
    an_automaton_edge *edges;
    size_t state_count, edge_count, first_edge_capacity, distance_capacity, edge_capacity;
    bool failed; /* for lack of memory */
} an_automaton_draft;

void an_automaton_add_edge(an_automaton_draft *draft, an_automaton_edge edge);
void an_automaton_end_state(an_automaton_draft *draft, bool matches);
/* Frees the draft. It fails if that has, or if the budget is spent. */
an_code an_automaton_finish(an_automaton_draft *draft, an_arena *arena, int64_t *budget, const an_automaton **out,
                            an_error *error);
