/* compiler.h: what the parts of the schema compiler share. After a failure its functions do nothing, or harmless work,
 * so only loops need to look. */
#pragma once

#include "text/constraint/schema/schema.h"

enum { AN_MOST_TERMS = 128 };

/* Schemas that all hold of one value, in the order in which they were written. Each is an object. */
typedef struct {
    const json_t **schemas;
    size_t count;
    const uint8_t *depths; /* for an array or an object: through how many others each was included */
} an_terms;

/* The shapes that the branches of a oneOf gave: those of branch i lie from starts[i] to starts[i + 1]. */
typedef struct {
    const an_rule *rule;
    const size_t *starts;
    size_t count;
} an_one_of;

struct an_schemas {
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
    struct an_rule_job {
        an_rule *rule;
        an_terms terms;
    } * jobs;
    size_t job_count, job_capacity;
    an_shape *shapes; /* of the rule in hand */
    size_t shape_count, shape_capacity;
    an_one_of *one_ofs;
    size_t one_of_count, one_of_capacity;
};

/* ---- compile.c ---- */

void an_schema_fail(an_schemas *c, an_code code, const char *format, ...) AN_PRINTF(3);
/* Tells the meter of so much more than has been spent. These two say whether to go on. */
bool an_schema_expect(an_schemas *c, int64_t work);
bool an_schema_spend(an_schemas *c, size_t work);
/* Zeroed. NULL after any failure. */
void *an_schema_alloc(an_schemas *c, an_arena *arena, size_t count, size_t size);
/* The rule for values that meet all of these, of which any may be NULL or a boolean. Its shapes come later. It changes
 * the array. */
const an_rule *an_rule_for(an_schemas *c, const json_t **schemas, size_t count);

/* ---- keywords.c ---- */

/* Refuses a keyword that is malformed, or that cannot be enforced. */
void an_check_keywords(an_schemas *c, const json_t *schema);
/* A bit for each an_json_kind that the terms' types allow. `*whole` says that numbers must be integers. */
unsigned an_allowed_kinds(an_terms terms, bool *whole);
/* The tightest of two keywords, such as minItems and maxItems, into `least` and `most`. */
void an_read_counts(an_terms terms, const char *least, const char *most, an_shape *shape);
/* A schema that only this value meets. */
const json_t *an_schema_of_value(an_schemas *c, const json_t *value);

/* ---- references.c ---- */

void an_prepare_references(an_schemas *c);
/* Whether the string is a reference of the one kind that can be followed. */
bool an_is_pointer(const json_t *reference);
/* NULL after a failure. */
const json_t *an_follow_reference(an_schemas *c, const json_t *reference);

/* ---- strings.c, numbers.c and containers.c: each fills in a shape of its kind ---- */

void an_shape_string(an_schemas *c, an_terms terms, an_shape *shape);
void an_shape_number(an_schemas *c, an_terms terms, an_shape *shape);
void an_shape_array(an_schemas *c, an_terms terms, an_shape *shape);
void an_shape_object(an_schemas *c, an_terms terms, an_shape *shape);

/* In patterns.c. Sets the shape's automaton, and may lower `most`. */
void an_read_patterns(an_schemas *c, an_terms terms, an_shape *shape);
/* Fills `needs`, which has room for `least` times the automaton's states, and makes it the shape's. */
void an_tabulate_needs(an_shape *shape, uint32_t *needs);
/* Once it is known which rules are possible: fills in what the matcher needs to keep the order. */
void an_order_properties(an_schemas *c, an_shape *object);

an_word an_word_of(an_schemas *c, const char *text, size_t length);
int an_compare_words(const void *a, const void *b);
/* NULL if the shape has no such word. */
const an_word *an_find_word(const an_shape *shape, const an_word *word);
int an_compare_decimals(an_decimal a, an_decimal b);

/* ---- settle.c ---- */

/* Finds which rules and shapes are possible, and checks that no value can meet two branches of a oneOf. */
void an_settle_rules(an_schemas *c);

/* ---- merge.c ---- */

/* For a settled rule. It leaves only possible shapes, in another order. */
void an_merge_strings(an_schemas *c, an_rule *rule);
