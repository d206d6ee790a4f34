#include "text/constraint/schema/merge.h"

#include <stdlib.h>

#include "text/constraint/automaton/combine.h"
#include "text/constraint/schema/strings.h"
#include "text/constraint/schema/words.h"

/* A union may take this much of the budget for each state and edge of its two sides. */
enum { UNION_SHARE = 64 };

static bool is_open_string(const an_schema_shape *shape) { return shape->kind == AN_IS_STRING && !shape->words; }

/* Shapes that can be merged compare as equal. */
static int by_family(const void *first, const void *second) {
    const an_schema_shape *a = first, *b = second;
    if (a->kind != b->kind) return a->kind < b->kind ? -1 : 1;
    if (!is_open_string(a) || !is_open_string(b)) return is_open_string(a) - is_open_string(b);
    if (a->least != b->least) return a->least < b->least ? -1 : 1;
    return (a->most > b->most) - (a->most < b->most);
}

/* Keeps the shapes that are possible, and counts them. */
static size_t keep_possible(an_schema_shape *shapes, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (shapes[i].possible) shapes[kept++] = shapes[i];
    return kept;
}

static void *allocate(an_schemas *c, an_arena *arena, size_t size) {
    c->merging_budget -= (int64_t)size / 4;
    void *memory = c->merging_budget >= 0 ? an_arena_alloc(arena, size) : NULL;
    if (!memory && c->merging_budget >= 0) an_schema_fail_for_memory(c);
    return memory;
}

static void merge_words(an_schemas *c, an_schema_shape *shapes, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) total += shapes[i].word_count;
    an_schema_word *words = allocate(c, &c->arena, total * sizeof *words), *next = words;
    if (!words) return;
    for (size_t i = 0; i < count; i++) {
        memcpy(next, shapes[i].words, shapes[i].word_count * sizeof *words);
        next += shapes[i].word_count;
        shapes[i].possible = i == 0;
    }
    qsort(words, total, sizeof *words, an_schema_compare_words);
    shapes->words = words;
    shapes->word_count = (uint32_t)total;
}

static int64_t size_of(const an_automaton *a) { return (int64_t)a->state_count + a->first_edge[a->state_count]; }

/* Makes `into` stand for both, in memory from `arena`, if the budget allows. */
static bool unite(an_schemas *c, an_arena *arena, an_schema_shape *into, const an_schema_shape *other) {
    int64_t share = UNION_SHARE * (size_of(into->automaton) + size_of(other->automaton));
    if (share > c->merging_budget) share = c->merging_budget;
    if (!an_schema_expect(c, share)) return false;
    int64_t left = share;
    an_arena scratch = {0};
    const an_automaton *both;
    an_code code =
        an_automaton_combine(&scratch, into->automaton, other->automaton, AN_MATCH_EITHER, &left, &both, NULL);
    c->merging_budget -= share - left;
    if (code == ANNEAL_OK) code = an_automaton_minimize(arena, both, &c->merging_budget, &both, NULL);
    an_arena_free(&scratch);
    if (code == ANNEAL_NO_MEMORY) an_schema_fail_for_memory(c);
    if (code != ANNEAL_OK) return false;
    c->merging_budget -= (int64_t)into->least * size_of(both) / 4;
    uint32_t *needs = allocate(c, arena, (size_t)into->least * both->state_count * sizeof *needs);
    if (!needs) return false;
    into->automaton = both;
    an_schema_tabulate_needs(into, needs);
    return true;
}

static void move_to_lasting_memory(an_schemas *c, an_schema_shape *shape) {
    size_t bytes = (size_t)shape->least * shape->automaton->state_count * sizeof *shape->needs;
    shape->automaton = an_automaton_copy(&c->arena, shape->automaton);
    shape->needs = an_arena_copy(&c->arena, shape->needs, bytes);
    if (!shape->automaton || !shape->needs) an_schema_fail_for_memory(c);
}

/* In pairs, then pairs of pairs, so that each takes part in few unions, and a spent budget still leaves far fewer. */
static void merge_patterns(an_schemas *c, an_schema_shape *shapes, size_t count) {
    an_arena unions = {0};
    bool *is_union = allocate(c, &unions, count * sizeof *is_union);
    if (!is_union) return;
    for (size_t step = 1; step < count; step *= 2)
        for (size_t i = 0; i + step < count && c->merging_budget > 0; i += 2 * step) {
            if (!unite(c, &unions, &shapes[i], &shapes[i + step])) continue;
            shapes[i + step].possible = false;
            is_union[i] = true;
        }
    for (size_t i = 0; i < count; i++)
        if (is_union[i] && shapes[i].possible) move_to_lasting_memory(c, &shapes[i]);
    an_arena_free(&unions);
}

static void merge_family(an_schemas *c, an_schema_shape *shapes, size_t count) {
    size_t widest = 0;
    while (widest < count && (shapes[widest].automaton || shapes[widest].words)) widest++;
    if (widest < count) /* with no pattern, it takes all that the others do */
        for (size_t i = 0; i < count; i++) shapes[i].possible = i == widest;
    else if (shapes->words)
        merge_words(c, shapes, count);
    else
        merge_patterns(c, shapes, count);
}

void an_schema_merge_strings(an_schemas *c, an_schema_rule *rule) {
    rule->count = keep_possible(rule->shapes, rule->count);
    if (rule->count < 2) return;
    an_schema_shape *shapes = rule->shapes;
    qsort(shapes, rule->count, sizeof *shapes, by_family);
    for (size_t first = 0, end; first < rule->count && c->code == ANNEAL_OK; first = end) {
        for (end = first + 1; end < rule->count && by_family(&shapes[first], &shapes[end]) == 0;) end++;
        if (shapes[first].kind == AN_IS_STRING && end - first > 1) merge_family(c, shapes + first, end - first);
    }
    rule->count = keep_possible(shapes, rule->count);
}
