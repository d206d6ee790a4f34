/* automaton.h: a deterministic automaton over characters, for the texts in which each of several expressions matches.
 */
#pragma once

#include "text/schema/regex.h"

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
