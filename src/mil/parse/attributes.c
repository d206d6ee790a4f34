#include "mil/parse/attributes.h"

#include <stdlib.h>

#include "base/assert.h"
#include "mil/parse/numbers.h"
#include "mil/parse/tokens.h"

enum { MOST_CHOICES = 1024 };

/* Passes over an attribute's type, which says nothing that its value does not. */
static void open_value(an_mil_parser *p) {
    while (*p->at && *p->at != '(' && *p->at != ';') an_parse_move(p, p->at + 1);
    an_parse_expect(p, '(');
}

/* For a dictionary, {{"key", value}, ...}: the next key, or NULL at the end. */
static const char *next_key(an_mil_parser *p, size_t index) {
    an_parse_expect(p, index ? '}' : '{');
    if (!an_parse_more(p, '}', index)) return NULL;
    an_parse_expect(p, '{');
    const char *key = an_parse_string(p);
    an_parse_expect(p, ',');
    return an_parse_ok(p) ? key : NULL;
}

static void parse_build_info(an_mil_parser *p) {
    an_build_entry *entries = NULL;
    size_t count = 0, capacity = 0;
    for (const char *key = next_key(p, 0); key; key = next_key(p, count)) {
        if (an_reserve(&entries, &capacity, count + 1, sizeof *entries))
            entries[count++] = (an_build_entry){key, an_parse_string(p)};
        else
            an_parse_fail(p, an_parse_place(p), ANNEAL_NO_MEMORY, "out of memory");
    }
    p->program->build_info = an_parse_keep(p, entries, count * sizeof *entries);
    p->program->build_info_count = count;
    free(entries);
}

static void parse_attributes(an_mil_parser *p, const char *known, void (*parse)(an_mil_parser *p)) {
    if (!an_parse_take(p, '[')) return;
    for (size_t i = 0; an_parse_more(p, ']', i); i++) {
        an_mil_word name = an_parse_word(p, "an attribute's name");
        an_parse_expect(p, '=');
        if (an_mil_word_is(name, known)) {
            open_value(p);
            parse(p);
            an_parse_expect(p, ')');
        } else {
            an_parse_skip_value(p);
        }
    }
}

void an_parse_program_attributes(an_mil_parser *p) { parse_attributes(p, "buildInfo", parse_build_info); }

/* ---- Flexible shapes ---- */

typedef struct {
    const an_value *input;
    an_flexible *sizes;
    an_place place;
} entry;

/* Until an attribute says more, a size that varies may be anything. */
static an_flexible *any_sizes(an_mil_parser *p, const an_type *type) {
    an_flexible *sizes = an_parse_keep(p, NULL, sizeof *sizes);
    if (!sizes) return NULL;
    for (int i = 0; i < type->rank; i++) {
        int64_t dim = type->dims[i];
        sizes->usual[i] = dim < 0 ? 1 : dim;
        sizes->low[i] = dim < 0 ? 0 : dim;
        sizes->high[i] = dim < 0 ? -1 : dim;
    }
    return sizes;
}

/* The next input of a dictionary; false at its end. */
static bool next_input(an_mil_parser *p, size_t index, entry *out) {
    const char *name = next_key(p, index);
    *out = (entry){.input = name ? an_scope_find(&p->scope, name, strlen(name)) : NULL, .place = an_parse_place(p)};
    if (name && !out->input) an_parse_fail(p, out->place, ANNEAL_INVALID, "there is no input named %.80s", name);
    if (!out->input) return false;
    AN_ASSERT(out->input->id < p->func->input_count); /* the inputs have the first ids */
    an_flexible **sizes = &p->func->flexible[out->input->id];
    if (!*sizes) *sizes = any_sizes(p, &out->input->type);
    out->sizes = *sizes;
    return out->sizes != NULL;
}

static void wrong_shape(an_mil_parser *p, const entry *e) {
    an_parse_fail(p, e->place, ANNEAL_INVALID, "these sizes do not suit %.80s, which is %s", e->input->name,
                  an_type_format(&e->input->type).text);
}

static void parse_shape(an_mil_parser *p, const entry *e, int64_t *dims) {
    const an_type *type = &e->input->type;
    int count = 0;
    an_parse_expect(p, '[');
    for (; an_parse_more(p, ']', (size_t)count); count++) {
        int64_t size = (int64_t)an_parse_integer(p, AN_INT32);
        if (count >= type->rank || size < 0 || (type->dims[count] >= 0 && size != type->dims[count]))
            wrong_shape(p, e);
        else
            dims[count] = size;
    }
    if (count != type->rank) wrong_shape(p, e);
}

static void parse_ranges(an_mil_parser *p, const entry *e) {
    int count = 0;
    an_parse_expect(p, '[');
    for (; an_parse_more(p, ']', (size_t)count); count++) {
        an_parse_expect(p, '[');
        int64_t low = (int64_t)an_parse_integer(p, AN_INT32);
        an_parse_expect(p, ',');
        int64_t high = (int64_t)an_parse_integer(p, AN_INT32);
        an_parse_expect(p, ']');
        if (count >= e->input->type.rank || low < 0 || (high < low && high != -1)) {
            wrong_shape(p, e);
        } else if (e->input->type.dims[count] < 0) {
            e->sizes->low[count] = low;
            e->sizes->high[count] = high;
        }
    }
    if (count != e->input->type.rank) wrong_shape(p, e);
}

static void parse_choice(an_mil_parser *p, const entry *e, size_t choice) {
    an_flexible *sizes = e->sizes;
    if (sizes->choice_count != choice)
        an_parse_fail(p, e->place, ANNEAL_INVALID, "every enumerated shape must list %.80s once", e->input->name);
    if ((choice & (choice - 1)) == 0) { /* the room doubles */
        void *grown = an_parse_keep(p, NULL, an_max(2 * choice, 1) * sizeof *sizes->choices);
        if (grown && choice) memcpy(grown, sizes->choices, choice * sizeof *sizes->choices);
        sizes->choices = grown;
    }
    if (!sizes->choices || !an_parse_ok(p)) return;
    int64_t *dims = sizes->choices[sizes->choice_count++];
    parse_shape(p, e, dims);
    for (int i = 0; i < e->input->type.rank; i++) {
        if (!choice || dims[i] < sizes->low[i]) sizes->low[i] = dims[i];
        if (!choice || dims[i] > sizes->high[i]) sizes->high[i] = dims[i];
    }
}

static void parse_choices(an_mil_parser *p) {
    an_place place = an_parse_place(p);
    size_t count = 0;
    entry e;
    for (; next_key(p, count); count++) {
        if (count == MOST_CHOICES)
            an_parse_fail(p, place, ANNEAL_LIMIT, "there are more than %d enumerated shapes", MOST_CHOICES);
        for (size_t i = 0; next_input(p, i, &e); i++) parse_choice(p, &e, count);
    }
    for (size_t i = 0; i < p->func->input_count; i++) {
        const an_flexible *sizes = p->func->flexible[i];
        if (sizes && sizes->choice_count && sizes->choice_count != count)
            an_parse_fail(p, place, ANNEAL_INVALID, "every enumerated shape must list %.80s once",
                          p->func->inputs[i]->name);
    }
}

static void parse_flexible_part(an_mil_parser *p) {
    an_place place = an_parse_place(p);
    const char *key = an_parse_string(p);
    an_parse_expect(p, ',');
    entry e;
    if (!key) return;
    if (strcmp(key, "DefaultShapes") == 0)
        for (size_t i = 0; next_input(p, i, &e); i++) parse_shape(p, &e, e.sizes->usual);
    else if (strcmp(key, "RangeDims") == 0)
        for (size_t i = 0; next_input(p, i, &e); i++) parse_ranges(p, &e);
    else if (strcmp(key, "EnumeratedShapes") == 0)
        parse_choices(p);
    else
        an_parse_fail(p, place, ANNEAL_INVALID, "expected DefaultShapes, RangeDims or EnumeratedShapes");
}

static void parse_flexible(an_mil_parser *p) {
    if (p->func->flexible) an_parse_fail(p, an_parse_place(p), ANNEAL_INVALID, "the flexible shapes are given twice");
    p->func->flexible = an_parse_keep(p, NULL, p->func->input_count * sizeof(an_flexible *));
    an_parse_expect(p, '(');
    for (size_t i = 0; an_parse_more(p, ')', i); i++) {
        if (i == 3) an_parse_wanted(p, "')'");
        an_parse_expect(p, '(');
        parse_flexible_part(p);
        an_parse_expect(p, ')');
    }
}

void an_parse_function_attributes(an_mil_parser *p) { parse_attributes(p, "FlexibleShapeInformation", parse_flexible); }
