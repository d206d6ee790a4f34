#include "text/constraint/automaton/automaton.h"

const an_automaton *an_automaton_copy(an_arena *arena, const an_automaton *from) {
    size_t count = from->state_count;
    an_automaton a = {.state_count = from->state_count,
                      .first_edge = an_arena_copy(arena, from->first_edge, (count + 1) * sizeof(uint32_t)),
                      .edges = an_arena_copy(arena, from->edges, from->first_edge[count] * sizeof(an_automaton_edge)),
                      .distance = an_arena_copy(arena, from->distance, count * sizeof(uint32_t))};
    for (size_t i = 0; i < count; i++)
        if (from->distance[i] != AN_NEVER) a.furthest = (uint32_t)an_max(a.furthest, from->distance[i]);
    return a.first_edge && a.edges && a.distance ? an_arena_copy(arena, &a, sizeof a) : NULL;
}
