/* compiler.h: the schema compiler's state: its budget, its memory, its first failure, and the rules that it has yet to
 * fill. After a failure every part of the compiler does nothing, or harmless work, so only loops need to check. */
#pragma once

#include <jansson.h>

#include "text/constraint/schema/format_cache.h"
#include "text/constraint/schema/rules.h"

enum { AN_MOST_TERMS = 128 };
/* A unit of a budget stands for about four bytes, or for some tens of nanoseconds. */
enum { AN_SCHEMA_BUDGET = 12 << 20, AN_SCHEMA_MERGING_BUDGET = 24 << 20, AN_SCHEMA_METERED_AT_ONCE = 256 << 10 };

/* Schemas that all hold of one value, in the order in which they were written. Each is an object. */
typedef struct {
    const json_t **schemas;
    size_t count;
    const uint8_t *depths; /* for an array or an object: through how many others each was included */
} an_schema_terms;

/* The shapes that the branches of a oneOf gave: those of branch i lie from starts[i] to starts[i + 1]. */
typedef struct {
    const an_schema_rule *rule;
    const size_t *starts;
    size_t count;
} an_schema_one_of;

typedef struct an_schemas {
    an_arena arena;
    int64_t budget, merging_budget;
    an_meter meter;
    int64_t metered; /* units of both budgets that the meter has allowed */
    an_format_cache *formats;
    size_t branches;
    an_code code;
    an_error *error;
    json_t *automata; /* by their expressions */
    size_t automata_bytes;

    /* For one schema */
    an_arena scratch;
    const json_t *root;
    bool lenient, closed;
    bool references_stand_alone; /* up to draft 7, what is beside a "$ref" does not count */
    json_t *bases;               /* by the address of a "$ref": the schema that it points from, if not the root */
    json_t *only_objects;
    json_t *made;  /* schemas written here, by the address of the one value that meets each */
    json_t *known; /* rules by their terms */
    struct an_schema_job {
        an_schema_rule *rule;
        an_schema_terms terms;
    } * jobs;
    size_t job_count, job_capacity;
    an_schema_shape *shapes; /* of the rule in hand */
    size_t shape_count, shape_capacity;
    an_schema_one_of *one_ofs;
    size_t one_of_count, one_of_capacity;
} an_schemas;

void an_schema_fail(an_schemas *c, an_code code, const char *format, ...) AN_PRINTF(3);
void an_schema_fail_for_memory(an_schemas *c);
/* Tells the meter of so much more than has been spent. These two say whether to go on. */
bool an_schema_expect(an_schemas *c, int64_t work);
bool an_schema_spend(an_schemas *c, size_t work);
/* Zeroed. NULL after any failure. */
void *an_schema_alloc(an_schemas *c, an_arena *arena, size_t count, size_t size);
/* The rule for values that meet all of these, of which any may be NULL or a boolean. Its shapes come later. It changes
 * the array. */
const an_schema_rule *an_schema_rule_for(an_schemas *c, const json_t **schemas, size_t count);
