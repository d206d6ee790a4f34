#include "text/constraint/schema/compiler.h"

#include <stdarg.h>
#include <stdio.h>

enum { UNIT_BYTES = 4, RULE_COST = 40 };

void an_schema_fail(an_schemas *c, an_code code, const char *format, ...) {
    if (c->code != ANNEAL_OK) return;
    char message[sizeof c->error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    c->code = an_fail(c->error, code, "%s", message);
}

void an_schema_fail_for_memory(an_schemas *c) { an_schema_fail(c, ANNEAL_NO_MEMORY, "out of memory"); }

bool an_schema_expect(an_schemas *c, int64_t work) {
    int64_t wanted = (AN_SCHEMA_BUDGET - c->budget) + (AN_SCHEMA_MERGING_BUDGET - c->merging_budget) + work;
    if (c->meter.take && c->code == ANNEAL_OK && wanted > c->metered) {
        c->code =
            c->meter.take(c->meter.user, (uint64_t)(wanted + AN_SCHEMA_METERED_AT_ONCE - c->metered) * UNIT_BYTES);
        c->metered = wanted + AN_SCHEMA_METERED_AT_ONCE;
    }
    return c->code == ANNEAL_OK;
}

bool an_schema_spend(an_schemas *c, size_t work) {
    c->budget -= (int64_t)an_min(work, AN_SCHEMA_BUDGET + 1);
    if (c->budget < 0)
        an_schema_fail(c, ANNEAL_LIMIT, "it is too large, or its anyOf and allOf combine in too many ways");
    return an_schema_expect(c, 0);
}

void *an_schema_alloc(an_schemas *c, an_arena *arena, size_t count, size_t size) {
    if (!an_schema_spend(c, 1 + count * size / UNIT_BYTES)) return NULL;
    void *memory = an_arena_alloc(arena, count * size);
    if (!memory) an_schema_fail_for_memory(c);
    return memory;
}

/* ---- Rules, by their sets ---- */

static const an_schema_rule *add_rule(an_schemas *c, const json_t **schemas, size_t count) {
    size_t bytes = count * sizeof *schemas;
    an_schema_rule *rule = an_schema_alloc(c, &c->arena, 1, sizeof *rule);
    const json_t **terms = an_schema_alloc(c, &c->scratch, count, sizeof *terms);
    if (!rule || !terms || !an_schema_spend(c, RULE_COST + 2 * count)) return NULL;
    if (!an_reserve(&c->jobs, &c->job_capacity, c->job_count + 1, sizeof *c->jobs) ||
        json_object_setn_new_nocheck(c->known, (const char *)schemas, bytes, json_integer((json_int_t)c->job_count))) {
        an_schema_fail_for_memory(c);
        return NULL;
    }
    c->jobs[c->job_count++] = (struct an_schema_job){rule, {memcpy(terms, schemas, bytes), count, NULL}};
    return rule;
}

const an_schema_rule *an_schema_rule_for(an_schemas *c, const json_t **schemas, size_t count) {
    static const an_schema_rule nothing = {0};
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (json_is_false(schemas[i])) return &nothing;
        size_t twin = 0;
        while (twin < kept && schemas[twin] != schemas[i]) twin++;
        if (schemas[i] && !json_is_true(schemas[i]) && twin == kept) schemas[kept++] = schemas[i];
    }
    if (!an_schema_spend(c, 8 + 4 * count)) return &nothing;
    const json_t *known = json_object_getn(c->known, (const char *)schemas, kept * sizeof *schemas);
    const an_schema_rule *rule = known ? c->jobs[json_integer_value(known)].rule : add_rule(c, schemas, kept);
    return rule ? rule : &nothing;
}
