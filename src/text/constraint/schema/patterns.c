#include "text/constraint/schema/patterns.h"

#include "text/constraint/automaton/combine.h"
#include "text/constraint/automaton/subsets.h"
#include "text/constraint/schema/format_time.h"

/* The budget for parsing a byte of a pattern, and what an entry of a table adds to its key. */
enum { PARSING_COST = 8, ENTRY_BYTES = 128, USUAL_SHARE = 64 << 10 };

typedef struct {
    const char *text;
    size_t length;
    const an_schema_format *format; /* or NULL */
} expression;

static void blame(an_schemas *c, an_code code, const expression *e, const an_error *why) {
    if (code == ANNEAL_NO_MEMORY) an_schema_fail_for_memory(c);
    if (code != ANNEAL_OK && !c->lenient)
        an_schema_fail(c, code, "the \"%s\" \"%.200s\" cannot be enforced: %s", e->format ? "format" : "pattern",
                       e->format ? e->format->name : e->text, why->message);
}

/* Narrows `*made`, which may be NULL for any text, to the texts of `before` and a time of day. */
static an_code require_time(an_arena *arena, const an_regex *before, int64_t *budget, const an_automaton **made,
                            an_error *error) {
    const an_automaton *timed;
    AN_TRY(an_automaton_build(arena, &before, 1, budget, &timed, error));
    AN_TRY(an_automaton_then_time(arena, timed, budget, &timed, error));
    if (*made) return an_automaton_combine(arena, *made, timed, AN_MATCH_BOTH, budget, made, error);
    *made = timed;
    return ANNEAL_OK;
}

typedef struct {
    const an_regex *plain[2 * AN_MOST_TERMS], *timed[AN_MOST_TERMS];
    size_t plain_count, timed_count;
} parsed_list;

/* It takes up to `share` of the budget. */
static an_code intersect(an_schemas *c, an_arena *arena, const parsed_list *p, int64_t share, const an_automaton **out,
                         an_error *error) {
    *out = NULL;
    if (!an_schema_expect(c, share)) return c->code;
    int64_t left = share;
    an_code code = p->plain_count ? an_automaton_build(arena, p->plain, p->plain_count, &left, out, error) : ANNEAL_OK;
    for (size_t i = 0; i < p->timed_count && code == ANNEAL_OK; i++)
        code = require_time(arena, p->timed[i], &left, out, error);
    c->budget -= share - (left > 0 ? left : 0);
    return code;
}

/* NULL if all are passed over. */
static const an_automaton *build(an_schemas *c, an_arena *arena, const expression *list, size_t count) {
    parsed_list all = {0};
    const an_regex *parsed;
    an_error why = {0};
    for (const expression *e = list; e < list + count; e++) {
        if (!an_schema_spend(c, PARSING_COST * an_min(e->length, AN_LONGEST_PATTERN))) return NULL;
        an_code code = an_regex_parse(arena, e->text, e->length, &parsed, &why);
        blame(c, code, e, &why);
        if (code == ANNEAL_OK && e->format && e->format->then_time)
            all.timed[all.timed_count++] = parsed;
        else if (code == ANNEAL_OK)
            all.plain[all.plain_count++] = parsed;
    }
    if (c->code != ANNEAL_OK) return NULL;
    /* A small share first, so that the meter is asked for much only when that is needed. Then half, so that one which
     * is passed over leaves enough for the rest. */
    const an_automaton *made;
    bool has_more = c->budget / 2 > USUAL_SHARE;
    an_code code = has_more ? intersect(c, arena, &all, USUAL_SHARE, &made, &why) : ANNEAL_LIMIT;
    if (code == ANNEAL_LIMIT) code = intersect(c, arena, &all, c->budget / 2, &made, &why);
    blame(c, code, &list[count - 1], &why);
    return code == ANNEAL_OK ? made : NULL;
}

static const an_automaton *build_and_remember(an_schemas *c, const expression *list, size_t count,
                                              const an_buffer *key) {
    an_arena scratch = {0};
    const an_automaton *made = build(c, &scratch, list, count);
    const an_automaton *kept = made ? an_automaton_copy(&c->arena, made) : NULL;
    an_arena_free(&scratch);
    if ((made && !kept) || key->failed ||
        json_object_setn_new_nocheck(c->automata, key->data, key->length, json_integer((intptr_t)kept)))
        an_schema_fail_for_memory(c);
    c->automata_bytes += key->length + ENTRY_BYTES;
    return kept;
}

static const an_automaton *automaton_for(an_schemas *c, const expression *list, size_t count) {
    if (count == 1 && list->format && c->formats) {
        const an_automaton *made = NULL;
        if (an_format_cache_get(c->formats, list->format, &made, NULL) == ANNEAL_OK) return made;
        an_schema_fail_for_memory(c);
        return NULL;
    }
    an_buffer key = {0};
    an_buffer_add(&key, &c->lenient, sizeof c->lenient);
    for (const expression *e = list; e < list + count && an_schema_spend(c, e->format ? 1 : e->length / 4); e++) {
        an_buffer_add(&key, &e->format, sizeof e->format);
        an_buffer_add(&key, &e->length, sizeof e->length);
        if (!e->format) an_buffer_add(&key, e->text, e->length);
    }
    const json_t *known = key.failed ? NULL : json_object_getn(c->automata, key.data, key.length);
    const an_automaton *automaton =
        known ? (const an_automaton *)(intptr_t)json_integer_value(known) : build_and_remember(c, list, count, &key);
    an_buffer_free(&key);
    return automaton;
}

void an_schema_read_patterns(an_schemas *c, an_schema_terms terms, an_schema_shape *shape) {
    expression list[2 * AN_MOST_TERMS];
    size_t count = 0;
    for (size_t i = 0; i < terms.count; i++) {
        const json_t *pattern = json_object_get(terms.schemas[i], "pattern");
        const char *name = json_string_value(json_object_get(terms.schemas[i], "format"));
        const an_schema_format *format = name ? an_schema_format_named(name) : NULL;
        if (name && !format && !c->lenient)
            an_schema_fail(c, ANNEAL_UNSUPPORTED, "the \"format\" \"%.100s\" cannot be enforced", name);
        if (format && format->regex) list[count++] = (expression){format->regex, strlen(format->regex), format};
        if (format && format->longest) shape->most = (uint32_t)an_min(shape->most, format->longest);
        if (json_string_length(pattern))
            list[count++] = (expression){json_string_value(pattern), json_string_length(pattern), NULL};
    }
    if (count && c->code == ANNEAL_OK) shape->automaton = automaton_for(c, list, count);
}
