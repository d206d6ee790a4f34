/* schema.c: from schemas to rules.
 *
 * A rule stands for a set of schemas that must all hold. $ref and allOf add to the set. anyOf, oneOf and enum split it,
 * once for each branch, until only plain keywords are left, and those make a shape for each type. The rules inside a
 * shape are again sets of the document's own schemas, so there are only so many, and recursion ends by meeting a set
 * that is known. */
#include "text/constraint/schema/schema.h"

#include <stdlib.h>

#include "text/constraint/schema/compiler.h"
#include "text/constraint/schema/containers.h"
#include "text/constraint/schema/keywords.h"
#include "text/constraint/schema/numbers.h"
#include "text/constraint/schema/references.h"
#include "text/constraint/schema/settle.h"
#include "text/constraint/schema/strings.h"

enum { SHAPE_COST = 64 };
enum { BY_ANY_OF, BY_ONE_OF, BY_CONST, BY_ENUM, SPLITS };

static const char *const SPLITTING[SPLITS] = {"anyOf", "oneOf", "const", "enum"};

typedef struct {
    an_schemas *c;
    an_schema_rule *rule;
    const json_t *schemas[AN_MOST_TERMS];
    int parents[AN_MOST_TERMS];          /* the term that brought each in, or -1 */
    const char *keywords[AN_MOST_TERMS]; /* by which it did */
    size_t count;
} expansion;

/* ---- From a set to its shapes ---- */

static void fail_for_loop(an_schemas *c) {
    an_schema_fail(c, ANNEAL_INVALID, "a \"$ref\" leads back to itself with no value in between");
}

/* In the drafts where a schema with a "$ref" is only that. */
static const json_t *past_references(an_schemas *c, const json_t *schema) {
    for (int hops = 0; json_is_string(json_object_get(schema, "$ref")) && c->code == ANNEAL_OK; hops++) {
        if (hops == AN_MOST_TERMS) fail_for_loop(c);
        schema = an_references_follow(c, json_object_get(schema, "$ref"));
    }
    return schema;
}

/* Adds a schema and all that it includes. False if nothing can meet the set any more. */
static bool add_term(expansion *e, const json_t *schema, int parent, const char *keyword) {
    an_schemas *c = e->c;
    if (c->references_stand_alone) schema = past_references(c, schema);
    if (!schema || json_is_boolean(schema) || !an_schema_spend(c, e->count + 4)) return json_is_true(schema);
    for (int i = parent; i >= 0; i = e->parents[i])
        if (e->schemas[i] == schema) fail_for_loop(c);
    for (size_t i = 0; i < e->count; i++)
        if (e->schemas[i] == schema) return true;
    if (e->count == AN_MOST_TERMS)
        an_schema_fail(c, ANNEAL_LIMIT, "more than %d schemas apply to one value", AN_MOST_TERMS);
    an_keywords_check(c, schema);
    if (c->code != ANNEAL_OK) return false;
    int index = (int)e->count;
    e->count++;
    e->schemas[index] = schema;
    e->parents[index] = parent;
    e->keywords[index] = keyword;
    const json_t *reference = json_object_get(schema, "$ref"), *all = json_object_get(schema, "allOf");
    if (reference && !add_term(e, an_references_follow(c, reference), index, "$ref")) return false;
    for (size_t i = 0; i < json_array_size(all); i++)
        if (!add_term(e, json_array_get(all, i), index, "allOf")) return false;
    return true;
}

typedef struct {
    const json_t *schemas[AN_MOST_TERMS];
    uint8_t depths[AN_MOST_TERMS];
    size_t count;
} arrangement;

static void place_term(arrangement *a, const json_t *schema, uint8_t depth) {
    a->schemas[a->count] = schema;
    a->depths[a->count] = depth;
    a->count++;
}

/* Places a term and those that it includes as they stand in the text, so that properties keep the writer's order. */
static void arrange(const expansion *e, size_t term, uint8_t depth, arrangement *a) {
    const json_t *schema = e->schemas[term], *value;
    const char *keyword;
    bool placed = false;
    an_schema_spend(e->c, json_object_size(schema) * (1 + e->count / 16));
    json_object_foreach((json_t *)schema, keyword, value) {
        if (!placed && (strcmp(keyword, "properties") == 0 || strcmp(keyword, "items") == 0)) {
            place_term(a, schema, depth);
            placed = true;
        }
        for (size_t i = term + 1; i < e->count; i++)
            if (e->parents[i] == (int)term && strcmp(e->keywords[i], keyword) == 0) arrange(e, i, depth + 1, a);
    }
    if (!placed) place_term(a, schema, depth);
}

/* Not inlined, so that its arrays stay out of the recursion's frames. */
__attribute__((noinline)) static void add_shapes(expansion *e) {
    static void (*const fill[AN_JSON_KINDS])(an_schemas *, an_schema_terms,
                                             an_schema_shape *) = {[AN_IS_NUMBER] = an_schema_fill_number,
                                                                   [AN_IS_STRING] = an_schema_fill_string,
                                                                   [AN_IS_ARRAY] = an_schema_fill_array,
                                                                   [AN_IS_OBJECT] = an_schema_fill_object};
    an_schemas *c = e->c;
    an_schema_terms terms = {e->schemas, e->count, NULL};
    bool whole;
    unsigned kinds = an_keywords_allowed_kinds(terms, &whole);
    arrangement a = {.count = 0};
    if (kinds & (1 << AN_IS_ARRAY | 1 << AN_IS_OBJECT)) {
        for (size_t i = 0; i < e->count; i++)
            if (e->parents[i] < 0) arrange(e, i, 0, &a);
        terms = (an_schema_terms){a.schemas, a.count, a.depths};
    }
    for (an_json_kind kind = 0; kind < AN_JSON_KINDS; kind++) {
        if (!(kinds >> kind & 1) || !an_schema_spend(c, SHAPE_COST + 8 * e->count)) continue;
        an_schema_shape shape = {
            .rule = e->rule, .kind = kind, .possible = !fill[kind], .most = AN_UNBOUNDED, .whole = whole};
        if (fill[kind]) fill[kind](c, terms, &shape);
        if (an_reserve(&c->shapes, &c->shape_capacity, c->shape_count + 1, sizeof shape))
            c->shapes[c->shape_count++] = shape;
        else
            an_schema_fail_for_memory(c);
    }
}

static void expand(expansion *e, size_t split);

static void take_branch(expansion *e, const json_t *branch, size_t split) {
    size_t count = e->count;
    if (add_term(e, branch, (int)(split / SPLITS), SPLITTING[split % SPLITS])) expand(e, split + 1);
    e->count = count;
}

static void split_by_schemas(expansion *e, const json_t *branches, size_t split) {
    an_schemas *c = e->c;
    size_t count = json_array_size(branches), *starts = an_schema_alloc(c, &c->scratch, count + 1, sizeof *starts);
    if (!starts) return;
    starts[0] = c->shape_count;
    for (size_t i = 0; i < count && c->code == ANNEAL_OK; i++) {
        take_branch(e, json_array_get(branches, i), split);
        starts[i + 1] = c->shape_count;
    }
    if (split % SPLITS != BY_ONE_OF || c->lenient) return;
    if (an_reserve(&c->one_ofs, &c->one_of_capacity, c->one_of_count + 1, sizeof *c->one_ofs))
        c->one_ofs[c->one_of_count++] = (an_schema_one_of){e->rule, starts, count};
    else
        an_schema_fail_for_memory(c);
}

/* The strings share one branch, and become its words. */
static void split_by_values(expansion *e, const json_t *values, size_t split) {
    bool is_list = split % SPLITS == BY_ENUM, had_string = false;
    for (size_t i = 0; i < (is_list ? json_array_size(values) : 1) && an_schema_spend(e->c, 1); i++) {
        const json_t *value = is_list ? json_array_get(values, i) : values;
        if (!json_is_string(value) || !had_string) take_branch(e, an_keywords_schema_of_value(e->c, value), split);
        if (json_is_string(value)) had_string = true;
    }
}

/* `split` counts through each term's keywords that branch. */
static void expand(expansion *e, size_t split) {
    const json_t *branches = NULL;
    for (; split < e->count * SPLITS; split++) {
        branches = json_object_get(e->schemas[split / SPLITS], SPLITTING[split % SPLITS]);
        if (branches) break;
    }
    if (!branches)
        add_shapes(e);
    else if (split % SPLITS < BY_CONST)
        split_by_schemas(e, branches, split);
    else
        split_by_values(e, branches, split);
}

static void make_rule(an_schemas *c, struct an_schema_job job) {
    expansion e = {.c = c, .rule = job.rule};
    bool possible = true;
    c->shape_count = 0;
    for (size_t i = 0; possible && i < job.terms.count; i++) possible = add_term(&e, job.terms.schemas[i], -1, NULL);
    if (possible) expand(&e, 0);
    job.rule->shapes = an_schema_alloc(c, &c->arena, c->shape_count, sizeof *c->shapes);
    if (!job.rule->shapes) return;
    for (size_t i = 0; i < c->shape_count; i++) job.rule->shapes[i] = c->shapes[i];
    job.rule->count = c->shape_count;
}

/* ---- Interface ---- */

an_schemas *an_schemas_new(an_meter meter, an_format_cache *formats) {
    an_schemas *schemas = calloc(1, sizeof *schemas);
    if (!schemas) return NULL;
    schemas->budget = AN_SCHEMA_BUDGET;
    schemas->merging_budget = AN_SCHEMA_MERGING_BUDGET;
    schemas->meter = meter;
    schemas->metered = AN_SCHEMA_METERED_AT_ONCE;
    schemas->formats = formats;
    schemas->automata = json_object();
    if (schemas->automata) return schemas;
    free(schemas);
    return NULL;
}

void an_schemas_free(an_schemas *schemas) {
    if (!schemas) return;
    an_arena_free(&schemas->arena);
    json_decref(schemas->automata);
    free(schemas);
}

size_t an_schemas_bytes(const an_schemas *schemas) {
    return schemas ? sizeof *schemas + schemas->arena.bytes + schemas->automata_bytes : 0;
}

size_t an_schemas_branches(const an_schemas *schemas) { return schemas ? schemas->branches : 0; }

static const an_schema_rule *compile(an_schemas *c, const json_t *only_objects) {
    an_references_prepare(c);
    const an_schema_rule *rule = an_schema_rule_for(c, (const json_t *[]){c->root, only_objects}, 2);
    for (size_t i = 0; i < c->job_count && c->code == ANNEAL_OK; i++) make_rule(c, c->jobs[i]);
    if (c->code == ANNEAL_OK) an_schema_settle(c);
    if (!rule->possible) an_schema_fail(c, ANNEAL_INVALID, "no %s meets it", only_objects ? "object" : "value");
    return rule;
}

an_code an_schema_compile(an_schemas *c, const json_t *schema, unsigned flags, const an_schema_rule **out,
                          an_error *error) {
    *c = (an_schemas){.arena = c->arena,
                      .budget = c->budget,
                      .merging_budget = c->merging_budget,
                      .meter = c->meter,
                      .metered = c->metered,
                      .formats = c->formats,
                      .branches = c->branches,
                      .error = error,
                      .automata = c->automata,
                      .automata_bytes = c->automata_bytes,
                      .root = schema,
                      .lenient = flags & AN_SCHEMA_LENIENT,
                      .closed = flags & AN_SCHEMA_CLOSED,
                      .only_objects = json_pack("{s:s}", "type", "object"),
                      .bases = json_object(),
                      .made = json_object(),
                      .known = json_object()};
    if (!c->only_objects || !c->bases || !c->made || !c->known) an_schema_fail_for_memory(c);
    *out = compile(c, flags & AN_SCHEMA_OF_OBJECT ? c->only_objects : NULL);
    json_decref(c->only_objects);
    json_decref(c->bases);
    json_decref(c->made);
    json_decref(c->known);
    free(c->jobs);
    free(c->shapes);
    free(c->one_ofs);
    an_arena_free(&c->scratch);
    return c->code;
}
