/* strings.c: a string is one of a list of words, or follows an automaton, or is free; each within its lengths. */
#include <stdlib.h>
#include <utf8proc.h>

#include "text/schema/compiler.h"

/* ---- Words ---- */

an_word an_word_of(an_schemas *c, const char *text, size_t length) {
    uint32_t *points = an_schema_alloc(c, &c->arena, length, sizeof *points);
    an_word word = {.points = points};
    for (size_t at = 0; points && at < length; word.length++)
        at += (size_t)utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(length - at),
                                       (int32_t *)&points[word.length]);
    return word;
}

int an_compare_words(const void *a, const void *b) {
    const an_word *first = a, *second = b;
    for (uint32_t i = 0; i < first->length && i < second->length; i++)
        if (first->points[i] != second->points[i]) return first->points[i] < second->points[i] ? -1 : 1;
    return (first->length > second->length) - (first->length < second->length);
}

const an_word *an_find_word(const an_shape *shape, const an_word *word) {
    return bsearch(word, shape->words, shape->word_count, sizeof *word, an_compare_words);
}

static bool fits(const an_shape *shape, const an_word *word) {
    if (word->length < shape->least || word->length > shape->most) return false;
    if (shape->words) return an_find_word(shape, word);
    uint32_t state = 0;
    for (uint32_t i = 0; shape->automaton && i < word->length && state != AN_NEVER; i++)
        state = an_automaton_step(shape->automaton, state, word->points[i]);
    return !shape->automaton || (state != AN_NEVER && shape->automaton->distance[state] == 0);
}

/* Keeps, of what the shape allows so far, the strings among `values`: a list, or with `is_list` false, one. */
static void keep_only(an_schemas *c, const json_t *values, bool is_list, an_shape *shape) {
    size_t count = is_list ? json_array_size(values) : 1;
    an_word *words = values ? an_schema_alloc(c, &c->arena, count, sizeof *words) : NULL;
    if (!words) return;
    uint32_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *value = is_list ? json_array_get(values, i) : values;
        words[kept] = an_word_of(c, json_string_value(value), json_string_length(value));
        kept += json_is_string(value) && fits(shape, &words[kept]);
    }
    qsort(words, kept, sizeof *words, an_compare_words);
    shape->words = words;
    shape->word_count = kept;
    shape->automaton = NULL;
}

/* ---- Patterns ---- */

/* The budget for parsing a byte of a pattern, and what an entry of a table adds to its key. */
enum { PARSING_COST = 8, ENTRY_BYTES = 128 };

typedef struct {
    const char *text;
    size_t length;
} expression;

static void blame_pattern(an_schemas *c, an_code code, const char *text, const an_error *why) {
    if (code == ANNEAL_NO_MEMORY) an_schema_fail(c, code, "out of memory");
    if (code != ANNEAL_OK && !c->lenient)
        an_schema_fail(c, code, "the \"pattern\" \"%.200s\" cannot be enforced: %s", text, why->message);
}

/* NULL if all are passed over. */
static const an_automaton *build_automaton(an_schemas *c, const expression *list, size_t count) {
    const an_regex *parsed[2 * AN_MOST_TERMS];
    size_t kept = 0;
    an_arena trees = {0};
    an_error why;
    for (size_t i = 0; i < count && an_schema_spend(c, PARSING_COST * an_min(list[i].length, AN_LONGEST_PATTERN));
         i++) {
        an_code code = an_regex_parse(&trees, list[i].text, list[i].length, &c->budget, &parsed[kept], &why);
        blame_pattern(c, code, list[i].text, &why);
        kept += code == ANNEAL_OK;
    }
    const an_automaton *made = NULL;
    if (kept && c->code == ANNEAL_OK) {
        /* Half, so that one which is passed over leaves enough for the rest. */
        int64_t share = c->budget / 2, left = share;
        blame_pattern(c, an_automaton_build(&c->arena, parsed, kept, &left, &made, &why), list[count - 1].text, &why);
        c->budget -= share - (left > 0 ? left : 0);
    }
    an_arena_free(&trees);
    return made;
}

static const an_automaton *automaton_for(an_schemas *c, const expression *list, size_t count) {
    an_buffer key = {0};
    an_buffer_add(&key, &c->lenient, sizeof c->lenient);
    for (size_t i = 0; i < count && an_schema_spend(c, list[i].length / 4); i++) {
        an_buffer_add(&key, &list[i].length, sizeof list[i].length);
        an_buffer_add(&key, list[i].text, list[i].length);
    }
    const json_t *known = key.failed ? NULL : json_object_getn(c->automata, key.data, key.length);
    const an_automaton *made =
        known ? (const an_automaton *)(intptr_t)json_integer_value(known) : build_automaton(c, list, count);
    if (!known) {
        if (key.failed || json_object_setn_new_nocheck(c->automata, key.data, key.length, json_integer((intptr_t)made)))
            an_schema_fail(c, ANNEAL_NO_MEMORY, "out of memory");
        c->automata_bytes += key.length + ENTRY_BYTES;
    }
    an_buffer_free(&key);
    return made;
}

static void read_patterns(an_schemas *c, an_terms terms, an_shape *shape) {
    expression list[2 * AN_MOST_TERMS];
    size_t count = 0;
    for (size_t i = 0; i < terms.count; i++) {
        const json_t *pattern = json_object_get(terms.schemas[i], "pattern");
        const char *format = json_string_value(json_object_get(terms.schemas[i], "format"));
        const char *text = format ? an_format_regex(format) : "";
        if (!text && !c->lenient)
            an_schema_fail(c, ANNEAL_UNSUPPORTED, "the \"format\" \"%.100s\" cannot be enforced", format);
        if (text && *text) list[count++] = (expression){text, strlen(text)};
        if (json_string_length(pattern))
            list[count++] = (expression){json_string_value(pattern), json_string_length(pattern)};
    }
    if (count && c->code == ANNEAL_OK) shape->automaton = automaton_for(c, list, count);
}

static void tabulate_needs(an_schemas *c, an_shape *shape) {
    const an_automaton *a = shape->automaton;
    if (!an_schema_spend(c, (size_t)shape->least * a->first_edge[a->state_count] / 4)) return;
    uint32_t *needs = an_schema_alloc(c, &c->arena, (size_t)shape->least * a->state_count, sizeof *needs);
    const uint32_t *later = a->distance;
    for (uint32_t length = shape->least; needs && length--;) {
        uint32_t *row = needs + (size_t)length * a->state_count;
        for (uint32_t state = 0; state < a->state_count; state++) {
            size_t fewest = AN_NEVER;
            for (uint32_t e = a->first_edge[state]; e < a->first_edge[state + 1]; e++)
                fewest = an_min(fewest, (size_t)later[a->edges[e].to] + 1);
            row[state] = (uint32_t)fewest;
        }
        later = row;
    }
    shape->needs = needs;
}

void an_shape_string(an_schemas *c, an_terms terms, an_shape *shape) {
    an_read_counts(terms, "minLength", "maxLength", shape);
    read_patterns(c, terms, shape);
    for (size_t i = 0; i < terms.count; i++) {
        keep_only(c, json_object_get(terms.schemas[i], "const"), false, shape);
        keep_only(c, json_object_get(terms.schemas[i], "enum"), true, shape);
    }
    if (shape->automaton) tabulate_needs(c, shape);
    if (c->code != ANNEAL_OK) return;
    if (shape->words)
        shape->possible = shape->word_count > 0;
    else
        shape->possible = shape->automaton ? an_can_finish(shape, 0, 0) : shape->least <= shape->most;
}
