#include "text/constraint/schema/strings.h"

#include <stdlib.h>

#include "text/constraint/schema/keywords.h"
#include "text/constraint/schema/patterns.h"
#include "text/constraint/schema/words.h"

/* ---- Words ---- */

static bool fits(const an_schema_shape *shape, const an_schema_word *word) {
    if (word->length < shape->least || word->length > shape->most) return false;
    if (shape->words) return an_schema_find_word(shape, word);
    if (!shape->automaton) return true;
    uint32_t state = 0;
    for (uint32_t i = 0; i < word->length && state != AN_NEVER; i++)
        state = an_automaton_step(shape->automaton, state, word->points[i]);
    return state != AN_NEVER && shape->automaton->distance[state] == 0;
}

/* Keeps, of what the shape allows so far, the strings among `values`: a list, or with `is_list` false, one. */
static void keep_only(an_schemas *c, const json_t *values, bool is_list, an_schema_shape *shape) {
    size_t count = is_list ? json_array_size(values) : 1;
    an_schema_word *words = values ? an_schema_alloc(c, &c->arena, count, sizeof *words) : NULL;
    if (!words) return;
    uint32_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *value = is_list ? json_array_get(values, i) : values;
        words[kept] = an_schema_word_of(c, json_string_value(value), json_string_length(value));
        if (json_is_string(value) && fits(shape, &words[kept])) kept++;
    }
    qsort(words, kept, sizeof *words, an_schema_compare_words);
    shape->words = words;
    shape->word_count = kept;
    shape->automaton = NULL;
}

/* ---- Lengths ---- */

void an_schema_tabulate_needs(an_schema_shape *shape, uint32_t *needs) {
    const an_automaton *a = shape->automaton;
    const uint32_t *later = a->distance;
    for (uint32_t length = shape->least; length > 0; length--) {
        uint32_t *row = needs + (size_t)(length - 1) * a->state_count;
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

static void find_needs(an_schemas *c, an_schema_shape *shape) {
    const an_automaton *a = shape->automaton;
    if (!an_schema_spend(c, (size_t)shape->least * a->first_edge[a->state_count] / 4)) return;
    uint32_t *needs = an_schema_alloc(c, &c->arena, (size_t)shape->least * a->state_count, sizeof *needs);
    if (needs) an_schema_tabulate_needs(shape, needs);
}

void an_schema_fill_string(an_schemas *c, an_schema_terms terms, an_schema_shape *shape) {
    an_keywords_read_counts(terms, "minLength", "maxLength", shape);
    an_schema_read_patterns(c, terms, shape);
    for (size_t i = 0; i < terms.count; i++) {
        keep_only(c, json_object_get(terms.schemas[i], "const"), false, shape);
        keep_only(c, json_object_get(terms.schemas[i], "enum"), true, shape);
    }
    if (shape->automaton) find_needs(c, shape);
    if (c->code != ANNEAL_OK) return;
    if (shape->words)
        shape->possible = shape->word_count > 0;
    else
        shape->possible = shape->automaton ? an_schema_can_finish(shape, 0, 0) : shape->least <= shape->most;
}
