#include "text/constraint/automaton/draft.h"

#include <stdlib.h>

void an_automaton_add_edge(an_automaton_draft *d, an_automaton_edge edge) {
    size_t first = d->state_count ? d->first_edge[d->state_count] : 0;
    an_automaton_edge *last = d->edge_count > first ? &d->edges[d->edge_count - 1] : NULL;
    if (last && last->to == edge.to && last->on.last + 1 == edge.on.first)
        last->on.last = edge.on.last;
    else if (an_reserve(&d->edges, &d->edge_capacity, d->edge_count + 1, sizeof edge))
        d->edges[d->edge_count++] = edge;
    else
        d->failed = true;
}

void an_automaton_end_state(an_automaton_draft *d, bool matches) {
    if (!an_reserve(&d->first_edge, &d->first_edge_capacity, d->state_count + 2, sizeof *d->first_edge) ||
        !an_reserve(&d->distance, &d->distance_capacity, d->state_count + 1, sizeof *d->distance)) {
        d->failed = true;
        return;
    }
    d->first_edge[0] = 0;
    d->distance[d->state_count++] = matches ? 0 : AN_NEVER;
    d->first_edge[d->state_count] = (uint32_t)d->edge_count;
}

/* Finds each state's distance to a match. Most edges lead forwards, so a few passes backwards settle it. */
static void measure(an_automaton_draft *d, int64_t *budget) {
    bool changed = true;
    while (changed && *budget >= 0) {
        changed = false;
        for (size_t state = d->state_count; state > 0; state--) {
            uint32_t *distance = &d->distance[state - 1];
            for (uint32_t e = d->first_edge[state - 1]; e < d->first_edge[state]; e++) {
                uint32_t beyond = d->distance[d->edges[e].to];
                if (beyond == AN_NEVER || beyond + 1 >= *distance) continue;
                *distance = beyond + 1;
                changed = true;
            }
        }
        *budget -= (int64_t)d->edge_count / 4;
    }
}

an_code an_automaton_finish(an_automaton_draft *d, an_arena *arena, int64_t *budget, const an_automaton **out,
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
