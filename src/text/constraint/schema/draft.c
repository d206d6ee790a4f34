/* draft.c: an automaton while it grows, and its copy in an arena. */
#include <stdlib.h>

#include "text/constraint/schema/automaton.h"

void an_draft_add_edge(an_automaton_draft *d, an_edge edge) {
    size_t first = d->state_count ? d->first_edge[d->state_count] : 0;
    an_edge *last = d->edge_count > first ? &d->edges[d->edge_count - 1] : NULL;
    if (last && last->to == edge.to && last->on.last + 1 == edge.on.first)
        last->on.last = edge.on.last;
    else if (an_reserve(&d->edges, &d->edge_capacity, d->edge_count + 1, sizeof edge))
        d->edges[d->edge_count++] = edge;
    else
        d->failed = true;
}

void an_draft_end_state(an_automaton_draft *d, bool matches) {
    if (!an_reserve(&d->first_edge, &d->first_edge_capacity, d->state_count + 2, sizeof *d->first_edge) ||
        !an_reserve(&d->distance, &d->distance_capacity, d->state_count + 1, sizeof *d->distance)) {
        d->failed = true;
        return;
    }
    d->first_edge[0] = 0;
    d->distance[d->state_count++] = matches ? 0 : AN_NEVER;
    d->first_edge[d->state_count] = (uint32_t)d->edge_count;
}

/* Backwards, since most edges lead forwards: a few passes settle it. */
static void measure(an_automaton_draft *d, int64_t *budget) {
    for (bool changed = true; changed && *budget >= 0; *budget -= (int64_t)d->edge_count / 4) {
        changed = false;
        for (size_t state = d->state_count; state--;)
            for (uint32_t e = d->first_edge[state]; e < d->first_edge[state + 1]; e++) {
                uint32_t beyond = d->distance[d->edges[e].to];
                if (beyond == AN_NEVER || beyond + 1 >= d->distance[state]) continue;
                d->distance[state] = beyond + 1;
                changed = true;
            }
    }
}

const an_automaton *an_automaton_copy(an_arena *arena, const an_automaton *from) {
    size_t count = from->state_count;
    an_automaton a = {.state_count = from->state_count,
                      .first_edge = an_arena_copy(arena, from->first_edge, (count + 1) * sizeof(uint32_t)),
                      .edges = an_arena_copy(arena, from->edges, from->first_edge[count] * sizeof(an_edge)),
                      .distance = an_arena_copy(arena, from->distance, count * sizeof(uint32_t))};
    for (size_t i = 0; i < count; i++)
        if (from->distance[i] != AN_NEVER) a.furthest = (uint32_t)an_max(a.furthest, from->distance[i]);
    return a.first_edge && a.edges && a.distance ? an_arena_copy(arena, &a, sizeof a) : NULL;
}

an_code an_draft_finish(an_automaton_draft *d, an_arena *arena, int64_t *budget, const an_automaton **out,
                        an_error *error) {
    if (!d->failed) measure(d, budget);
    an_automaton whole = {(uint32_t)d->state_count, d->first_edge, d->edges, d->distance, 0};
    *out = !d->failed && *budget >= 0 ? an_automaton_copy(arena, &whole) : NULL;
    free(d->first_edge);
    free(d->edges);
    free(d->distance);
    if (*out) return ANNEAL_OK;
    return *budget < 0 ? an_fail(error, ANNEAL_LIMIT, "it needs too large an automaton") : an_no_memory(error);
}
