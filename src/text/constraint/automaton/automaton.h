/* automaton.h: a deterministic automaton over characters. subsets.h makes one from regular expressions. */
#pragma once

#include "text/constraint/automaton/regex.h"

#define AN_NEVER UINT32_MAX

typedef struct {
    an_regex_range on;
    uint32_t to;
} an_automaton_edge;

/* State 0 is the start. */
typedef struct {
    uint32_t state_count;
    const uint32_t *first_edge; /* of each state, and one past the last; a state's edges ascend */
    const an_automaton_edge *edges;
    const uint32_t *distance; /* the fewest characters from each state to a match, or AN_NEVER */
    uint32_t furthest;        /* the greatest distance short of that */
} an_automaton;

/* NULL if memory ran out. */
const an_automaton *an_automaton_copy(an_arena *arena, const an_automaton *from);

/* For hashes: every bit of the result depends on every bit of the value. */
static inline uint64_t an_automaton_hash(uint64_t value) {
    value = (value ^ value >> 32) * 0x9E3779B97F4A7C15U;
    value = (value ^ value >> 29) * 0xD6E8FEB86659FD93U;
    return value ^ value >> 32;
}

/* The first of the state's edges that does not end below `point`, or the one after its last. */
static inline const an_automaton_edge *an_automaton_edge_from(const an_automaton *a, uint32_t state, uint32_t point) {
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
    const an_automaton_edge *edge = an_automaton_edge_from(a, state, point);
    return edge < a->edges + a->first_edge[state + 1] && edge->on.first <= point ? edge->to : AN_NEVER;
}
