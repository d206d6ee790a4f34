/* subsets.c: Thompson's construction, then subsets. The expressions run side by side in one subset, and a subset
 * matches if each has reached its goal, which gives their intersection. */
#include "text/constraint/automaton/subsets.h"

#include <stdlib.h>

#include "base/json.h"
#include "text/constraint/automaton/draft.h"

enum { MOST_NODES = 1 << 16, MOST_STATES = 1 << 14, STATE_COST = 20, EDGE_COST = 3, SHORTCUTS = 256 };

/* A ONE_OF, START or END leads to `next`, and an EITHER to `other` too. The goals are the first nodes, and EMPTY. */
typedef struct {
    const an_regex *regex;
    an_regex_kind kind;
    uint32_t next, other, visit;
} node;

typedef struct {
    uint32_t *items;
    size_t count, capacity;
} numbers;

typedef struct {
    node *nodes;
    size_t node_count, node_capacity, goals;
    uint32_t visit;
    numbers pending, subset, cuts;
    numbers members, first_member; /* of every state's subset */
    an_automaton_draft draft;
    json_t *states; /* by subset */
    /* Where some sets of nodes lead, by their hashes: a class of many ranges takes each of them to the same place. */
    struct shortcut {
        uint64_t hash;
        uint32_t to;
    } shortcuts[SHORTCUTS];
    int64_t *budget;
    bool out_of_memory;
} builder;

static bool is_fine(const builder *b) { return !b->out_of_memory && !b->draft.failed && *b->budget >= 0; }

static void push(builder *b, numbers *to, size_t value) {
    *b->budget -= 1;
    if (an_reserve(&to->items, &to->capacity, to->count + 1, sizeof *to->items))
        to->items[to->count++] = (uint32_t)value;
    else
        b->out_of_memory = true;
}

static int ascending(const void *a, const void *b) { return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b; }

static void sort(numbers *list) {
    if (list->count) qsort(list->items, list->count, sizeof *list->items, ascending);
}

/* ---- Nodes ---- */

static uint32_t add_node(builder *b, node made) {
    if (b->node_count == MOST_NODES) *b->budget = -1;
    if (!an_reserve(&b->nodes, &b->node_capacity, b->node_count + 1, sizeof made)) b->out_of_memory = true;
    if (!is_fine(b)) return 0;
    b->nodes[b->node_count] = made;
    b->node_count++;
    return (uint32_t)b->node_count - 1;
}

static uint32_t add_fork(builder *b, uint32_t next, uint32_t other) {
    return add_node(b, (node){.kind = AN_REGEX_EITHER, .next = next, .other = other});
}

static uint32_t emit(builder *b, const an_regex *regex, uint32_t next);

static uint32_t emit_repeat(builder *b, const an_regex *repeat, uint32_t next) {
    uint32_t entry = next;
    if (repeat->most == UINT32_MAX) {
        entry = add_fork(b, 0, next);
        uint32_t body = emit(b, repeat->left, entry);
        if (is_fine(b)) b->nodes[entry].next = body;
    }
    uint32_t optional = repeat->most == UINT32_MAX ? 0 : repeat->most - repeat->least;
    for (uint32_t i = 0; i < optional && is_fine(b); i++) entry = add_fork(b, emit(b, repeat->left, entry), next);
    for (uint32_t i = 0; i < repeat->least && is_fine(b); i++) entry = emit(b, repeat->left, entry);
    return entry;
}

/* Gives the node from which the expression, once matched, leads to `next`. */
static uint32_t emit(builder *b, const an_regex *regex, uint32_t next) {
    *b->budget -= 1;
    for (; regex->kind == AN_REGEX_BOTH; regex = regex->left) next = emit(b, regex->right, next);
    if (regex->kind == AN_REGEX_EMPTY || !is_fine(b)) return next;
    if (regex->kind == AN_REGEX_REPEAT) return emit_repeat(b, regex, next);
    if (regex->kind != AN_REGEX_EITHER) return add_node(b, (node){regex, regex->kind, .next = next});
    uint32_t entry = emit(b, regex->right, next);
    for (regex = regex->left; regex->kind == AN_REGEX_EITHER; regex = regex->left)
        entry = add_fork(b, emit(b, regex->right, next), entry);
    return add_fork(b, emit(b, regex, next), entry);
}

/* ---- Subsets ---- */

/* Makes `subset` of the nodes that wait for something, among those that `pending` leads to with no character. */
static void close_over(builder *b, bool at_start, bool at_end) {
    b->subset.count = 0;
    b->visit++;
    while (b->pending.count && is_fine(b)) {
        b->pending.count--;
        uint32_t index = b->pending.items[b->pending.count];
        node *n = &b->nodes[index];
        if (n->visit == b->visit) continue;
        n->visit = b->visit;
        if (n->kind == AN_REGEX_EITHER) push(b, &b->pending, n->other);
        if (n->kind == AN_REGEX_EITHER || (n->kind == AN_REGEX_START && at_start) ||
            (n->kind == AN_REGEX_END && at_end))
            push(b, &b->pending, n->next);
        else if (n->kind != AN_REGEX_START)
            push(b, &b->subset, index);
    }
    sort(&b->subset);
}

static uint32_t add_state(builder *b) {
    for (size_t i = 0; i < b->subset.count; i++) push(b, &b->members, b->subset.items[i]);
    push(b, &b->first_member, b->members.count);
    *b->budget = b->first_member.count > MOST_STATES ? -1 : *b->budget - STATE_COST;
    return (uint32_t)b->first_member.count - 2;
}

/* The start is not among those looked up, since ^ holds only there. */
static uint32_t state_of_subset(builder *b) {
    const char *key = (const char *)b->subset.items;
    size_t length = b->subset.count * sizeof *b->subset.items;
    const json_t *known = json_object_getn(b->states, key, length);
    if (known) return (uint32_t)json_integer_value(known);
    uint32_t state = add_state(b);
    if (json_object_setn_new_nocheck(b->states, key, length, json_integer(state))) b->out_of_memory = true;
    return state;
}

static bool takes(const node *n, uint32_t point) {
    size_t low = 0, count = n->kind == AN_REGEX_ONE_OF ? n->regex->range_count : 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (n->regex->ranges[middle].last < point)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && n->regex->ranges[low].first <= point;
}

static void add_edge(builder *b, uint32_t state, an_regex_range on) {
    uint64_t hash = 0;
    for (uint32_t i = b->first_member.items[state]; i < b->first_member.items[state + 1]; i++) {
        *b->budget -= 1;
        const node *n = &b->nodes[b->members.items[i]];
        if (!takes(n, on.first)) continue;
        push(b, &b->pending, n->next);
        hash += an_automaton_hash(n->next + 1);
    }
    if (!b->pending.count) return;
    struct shortcut *known = &b->shortcuts[hash % SHORTCUTS];
    if (known->hash != hash) {
        close_over(b, false, false);
        *known = (struct shortcut){hash, b->subset.count && is_fine(b) ? state_of_subset(b) : AN_NEVER};
    }
    b->pending.count = 0;
    *b->budget -= EDGE_COST;
    if (known->to != AN_NEVER) an_automaton_add_edge(&b->draft, (an_automaton_edge){on, known->to});
}

/* Between two neighbouring cuts, every character leads to the same place. */
static void explore(builder *b, uint32_t state) {
    b->cuts.count = 0;
    for (uint32_t i = b->first_member.items[state]; i < b->first_member.items[state + 1] && is_fine(b); i++) {
        const node *n = &b->nodes[b->members.items[i]];
        push(b, &b->pending, b->members.items[i]);
        if (n->kind != AN_REGEX_ONE_OF) continue;
        for (size_t r = 0; r < n->regex->range_count; r++) {
            push(b, &b->cuts, n->regex->ranges[r].first);
            push(b, &b->cuts, n->regex->ranges[r].last + 1);
        }
    }
    close_over(b, state == 0, true);
    bool matches = b->subset.count >= b->goals && b->subset.items[b->goals - 1] == b->goals - 1;
    sort(&b->cuts);
    for (size_t i = 1; i < b->cuts.count && is_fine(b); i++)
        if (b->cuts.items[i - 1] != b->cuts.items[i])
            add_edge(b, state, (an_regex_range){b->cuts.items[i - 1], b->cuts.items[i] - 1});
    an_automaton_end_state(&b->draft, matches);
}

static void build(builder *b, const an_regex *const *all) {
    for (size_t i = 0; i < b->goals; i++) add_node(b, (node){.kind = AN_REGEX_EMPTY});
    for (uint32_t i = 0; i < b->goals; i++) /* an expression may match anywhere in the text */
        push(b, &b->pending, emit(b, an_regex_anything(), emit(b, all[i], emit(b, an_regex_anything(), i))));
    push(b, &b->first_member, 0);
    close_over(b, true, false);
    add_state(b);
    for (uint32_t state = 0; is_fine(b) && state + 1 < b->first_member.count; state++) explore(b, state);
}

an_code an_automaton_build(an_arena *arena, const an_regex *const *all, size_t count, int64_t *budget,
                           const an_automaton **out, an_error *error) {
    builder b = {.goals = count, .states = json_object(), .budget = budget};
    b.out_of_memory = !b.states;
    build(&b, all);
    numbers *lists[] = {&b.pending, &b.subset, &b.cuts, &b.members, &b.first_member};
    for (size_t i = 0; i < AN_COUNT(lists); i++) free(lists[i]->items);
    free(b.nodes);
    json_decref(b.states);
    if (b.out_of_memory) b.draft.failed = true;
    return an_automaton_finish(&b.draft, arena, budget, out, error);
}
