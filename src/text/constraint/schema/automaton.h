/* automaton.h: a deterministic automaton over characters, for the texts in which each of several expressions matches.
 */
#pragma once

#include "text/constraint/schema/regex.h"

#define AN_NEVER UINT32_MAX

typedef struct {
    an_points on;
    uint32_t to;
} an_edge;

/* State 0 is the start. */
typedef struct {
    uint32_t state_count;
    const uint32_t *first_edge; /* of each state, and one past the last; a state's edges ascend */
    const an_edge *edges;
    const uint32_t *distance; /* the fewest characters from each state to a match, or AN_NEVER */
    uint32_t furthest;        /* the greatest distance short of that */
} an_automaton;

/* Takes its work out of `*budget`, and fails with ANNEAL_LIMIT if that runs out. */
an_code an_automaton_build(an_arena *arena, const an_regex *const *all, size_t count, int64_t *budget,
                           const an_automaton **out, an_error *error);

typedef enum { AN_MATCH_EITHER, AN_MATCH_BOTH } an_combination;

/* These two fail in the same way. */
an_code an_automaton_combine(an_arena *arena, const an_automaton *a, const an_automaton *b, an_combination how,
                             int64_t *budget, const an_automaton **out, an_error *error);
an_code an_automaton_minimize(an_arena *arena, const an_automaton *a, int64_t *budget, const an_automaton **out,
                              an_error *error);
/* NULL if memory ran out. */
const an_automaton *an_automaton_copy(an_arena *arena, const an_automaton *from);

/* An automaton that is written a state at a time, in order. Start from {0}. */
typedef struct {
    uint32_t *first_edge, *distance;
    an_edge *edges;
    size_t state_count, edge_count, first_edge_capacity, distance_capacity, edge_capacity;
    bool failed; /* for lack of memory */
} an_automaton_draft;

void an_draft_add_edge(an_automaton_draft *draft, an_edge edge);
void an_draft_end_state(an_automaton_draft *draft, bool matches);
/* Frees the draft. It fails if that has, or if the budget is spent. */
an_code an_draft_finish(an_automaton_draft *draft, an_arena *arena, int64_t *budget, const an_automaton **out,
                        an_error *error);

/* For hashes: every bit of the result depends on every bit of the value. */
static inline uint64_t an_scramble(uint64_t value) {
    value = (value ^ value >> 32) * 0x9E3779B97F4A7C15U;
    value = (value ^ value >> 29) * 0xD6E8FEB86659FD93U;
    return value ^ value >> 32;
}

/* The first of the state's edges that does not end below `point`, or the one after its last. */
static inline const an_edge *an_edge_from(const an_automaton *a, uint32_t state, uint32_t point) {
    uint32_t low = a->first_edge[state], high = a->first_edge[state + 1];
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (a->edges[middle].on.last < point)
            low = middle + 1;
        else
            high = middle;
    }
    return a->edges + low;
}

/* AN_NEVER if the state does not take it. */
static inline uint32_t an_automaton_step(const an_automaton *a, uint32_t state, uint32_t point) {
    const an_edge *edge = an_edge_from(a, state, point);
    return edge < a->edges + a->first_edge[state + 1] && edge->on.first <= point ? edge->to : AN_NEVER;
}
