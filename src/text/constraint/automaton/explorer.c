#include "text/constraint/automaton/explorer.h"

#include <stdlib.h>

#include "text/constraint/automaton/draft.h"

enum { MOST_STATES = 1 << 17, FIRST_SLOTS = 64, STATE_COST = 6, EDGE_COST = 3 };

struct an_explorer {
    uint64_t *names; /* of the states, in the order that they were met */
    size_t count, capacity;
    uint32_t *slots; /* a hash table of their numbers, plus one */
    size_t slot_count;
    an_automaton_draft draft;
    int64_t *budget;
    bool out_of_memory;
};

static bool is_fine(const an_explorer *e) { return !e->out_of_memory && !e->draft.failed && *e->budget >= 0; }

static uint32_t *slot_of(const an_explorer *e, uint64_t name) {
    size_t at = an_automaton_hash(name) & (e->slot_count - 1);
    while (e->slots[at] && e->names[e->slots[at] - 1] != name) at = (at + 1) & (e->slot_count - 1);
    return &e->slots[at];
}

static bool make_room(an_explorer *e) {
    if (!an_reserve(&e->names, &e->capacity, e->count + 1, sizeof *e->names)) return false;
    if (2 * e->count < e->slot_count) return true;
    free(e->slots);
    e->slot_count = an_max(4 * e->slot_count, FIRST_SLOTS);
    e->slots = calloc(e->slot_count, sizeof *e->slots);
    if (!e->slots) return false;
    for (size_t i = 0; i < e->count; i++) *slot_of(e, e->names[i]) = (uint32_t)i + 1;
    return true;
}

static uint32_t number_of(an_explorer *e, uint64_t name) {
    e->out_of_memory = !make_room(e);
    if (e->out_of_memory) return 0;
    uint32_t *slot = slot_of(e, name);
    if (!*slot) {
        e->names[e->count++] = name;
        *slot = (uint32_t)e->count;
        *e->budget = e->count > MOST_STATES ? -1 : *e->budget - STATE_COST;
    }
    return *slot - 1;
}

void an_explorer_add(an_explorer *e, an_regex_range on, uint64_t to) {
    *e->budget -= EDGE_COST;
    if (is_fine(e)) an_automaton_add_edge(&e->draft, (an_automaton_edge){on, number_of(e, to)});
}

an_code an_automaton_explore(an_arena *arena, an_explorer_describe_fn *describe, const void *user, uint64_t start,
                             int64_t *budget, const an_automaton **out, an_error *error) {
    an_explorer e = {.budget = budget};
    number_of(&e, start);
    for (size_t state = 0; is_fine(&e) && state < e.count; state++)
        an_automaton_end_state(&e.draft, describe(&e, e.names[state], user));
    free(e.names);
    free(e.slots);
    if (e.out_of_memory) e.draft.failed = true;
    return an_automaton_finish(&e.draft, arena, budget, out, error);
}
