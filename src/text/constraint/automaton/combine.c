#include "text/constraint/automaton/combine.h"

#include <stdlib.h>

#include "text/constraint/automaton/explorer.h"

/* ---- Two side by side ---- */

typedef struct {
    const an_automaton *sides[2];
    int needed; /* how many of them must match */
} product;

typedef struct {
    const an_automaton *automaton;
    const an_automaton_edge *at, *end;
} cursor;

static uint64_t pair_of(uint32_t first, uint32_t second) { return (uint64_t)first << 32 | second; }

/* Where the point leads, or AN_NEVER if to no match. `*last` is lowered to the last point that does the same. */
static uint32_t advance(cursor *c, uint32_t point, uint32_t *last) {
    while (c->at < c->end && c->at->on.last < point) c->at++;
    if (c->at == c->end) return AN_NEVER;
    bool inside = c->at->on.first <= point;
    *last = (uint32_t)an_min(*last, inside ? c->at->on.last : c->at->on.first - 1);
    return inside && c->automaton->distance[c->at->to] != AN_NEVER ? c->at->to : AN_NEVER;
}

static bool describe_pair(an_explorer *explorer, uint64_t name, const void *user) {
    const product *p = user;
    const uint32_t states[] = {(uint32_t)(name >> 32), (uint32_t)name};
    cursor cursors[2] = {{0}};
    int matching = 0;
    for (int i = 0; i < 2; i++) {
        const an_automaton *a = p->sides[i];
        if (states[i] == AN_NEVER) continue;
        cursors[i] = (cursor){a, a->edges + a->first_edge[states[i]], a->edges + a->first_edge[states[i] + 1]};
        if (a->distance[states[i]] == 0) matching++;
    }
    for (uint32_t point = 0, last; point <= AN_LAST_POINT; point = last + 1) {
        last = AN_LAST_POINT;
        uint32_t first = advance(&cursors[0], point, &last), second = advance(&cursors[1], point, &last);
        if ((first != AN_NEVER) + (second != AN_NEVER) >= p->needed)
            an_explorer_add(explorer, (an_regex_range){point, last}, pair_of(first, second));
    }
    return matching >= p->needed;
}

an_code an_automaton_combine(an_arena *arena, const an_automaton *a, const an_automaton *b,
                             an_automaton_combination how, int64_t *budget, const an_automaton **out, an_error *error) {
    product p = {{a, b}, how == AN_MATCH_BOTH ? 2 : 1};
    return an_automaton_explore(arena, describe_pair, &p, pair_of(0, 0), budget, out, error);
}

/* ---- Moore's algorithm, with a 64-bit hash for the name of each class of states ---- */

typedef struct {
    uint64_t hash;
    uint32_t state;
} member;

typedef struct {
    const an_automaton *automaton;
    uint32_t *leaders; /* for each state, the one that stands for its class */
} partition;

static uint64_t add_to_hash(uint64_t hash, uint64_t value) {
    return an_automaton_hash(an_automaton_hash(hash + 1) ^ value);
}

/* Of the state's class, and of the points at which the class that comes next changes. */
static uint64_t signature(const partition *p, uint32_t state) {
    const an_automaton *a = p->automaton;
    uint64_t hash = pair_of(a->distance[state], p->leaders[state]);
    uint32_t next = 0, leader = AN_NEVER;
    for (const an_automaton_edge *e = a->edges + a->first_edge[state]; e < a->edges + a->first_edge[state + 1]; e++) {
        if (a->distance[e->to] == AN_NEVER) continue;
        if (e->on.first != next || p->leaders[e->to] != leader)
            hash = add_to_hash(add_to_hash(hash, pair_of(next, e->on.first)), p->leaders[e->to]);
        next = e->on.last + 1;
        leader = p->leaders[e->to];
    }
    return add_to_hash(hash, next);
}

static int by_hash(const void *a, const void *b) {
    uint64_t first = ((const member *)a)->hash, second = ((const member *)b)->hash;
    return (first > second) - (first < second);
}

/* Splits the classes once, and counts them. */
static size_t refine(partition *p, member *members) {
    uint32_t count = p->automaton->state_count;
    for (uint32_t state = 0; state < count; state++) members[state] = (member){signature(p, state), state};
    qsort(members, count, sizeof *members, by_hash);
    size_t classes = 0;
    for (uint32_t i = 0; i < count; i++) {
        bool leads = !i || members[i].hash != members[i - 1].hash;
        p->leaders[members[i].state] = leads ? members[i].state : p->leaders[members[i - 1].state];
        if (leads) classes++;
    }
    return classes;
}

static bool describe_class(an_explorer *explorer, uint64_t leader, const void *user) {
    const partition *p = user;
    const an_automaton *a = p->automaton;
    for (const an_automaton_edge *e = a->edges + a->first_edge[leader]; e < a->edges + a->first_edge[leader + 1]; e++)
        if (a->distance[e->to] != AN_NEVER) an_explorer_add(explorer, e->on, p->leaders[e->to]);
    return a->distance[leader] == 0;
}

an_code an_automaton_minimize(an_arena *arena, const an_automaton *a, int64_t *budget, const an_automaton **out,
                              an_error *error) {
    partition p = {a, calloc(a->state_count, sizeof *p.leaders)};
    member *members = malloc(a->state_count * sizeof *members);
    an_code code = p.leaders && members ? ANNEAL_OK : an_no_memory(error);
    size_t classes = 0;
    while (code == ANNEAL_OK && *budget >= 0) {
        size_t before = classes;
        classes = refine(&p, members);
        *budget -= 4 * (int64_t)a->state_count + a->first_edge[a->state_count] / 2;
        if (classes == before || classes == a->state_count) break;
    }
    *out = NULL;
    if (code == ANNEAL_OK) code = an_automaton_explore(arena, describe_class, &p, p.leaders[0], budget, out, error);
    free(p.leaders);
    free(members);
    return code;
}
