/* schema.h: JSON Schemas, compiled to what a matcher can follow from left to right with no dead end.
 *
 * A rule is a choice of shapes, and a shape is one JSON type with all that the schema says about it. References,
 * intersections and unions are gone: rules point at one another, and may form cycles. docs/structured-output.md lists
 * the keywords. */
#pragma once

#include <jansson.h>

#include "text/constraint/schema/format_cache.h"

#define AN_UNBOUNDED UINT32_MAX

typedef enum {
    AN_IS_NULL,
    AN_IS_TRUE,
    AN_IS_FALSE,
    AN_IS_NUMBER,
    AN_IS_STRING,
    AN_IS_ARRAY,
    AN_IS_OBJECT,
    AN_JSON_KINDS
} an_json_kind;

typedef struct an_rule an_rule;

/* One of a string's values, or a property's name. A shape's words are sorted. */
typedef struct {
    const uint32_t *points;
    uint32_t length;
    bool required;
    /* In the schema's order: its place, the required properties after it, and all those after it that are possible. */
    uint32_t place, required_later, later;
    const an_rule *value;
} an_word;

/* A magnitude. There is no zero at the front of the whole part, unless that is all of it, or at the end of the rest. */
typedef struct {
    const char *digits; /* NULL for no bound */
    uint32_t whole, count;
} an_decimal;

typedef struct {
    bool possible;
    an_decimal least, most;
} an_magnitudes;

typedef struct {
    const an_rule *rule; /* the one that it belongs to */
    an_json_kind kind;
    bool possible;        /* some value has it */
    uint32_t least, most; /* characters, items or properties */

    const an_word *words; /* NULL for a string that is not one of a list */
    uint32_t word_count, required_count, possible_count;
    const an_automaton *automaton; /* or NULL */
    const uint32_t *needs;         /* [length][state], below `least`: the fewest characters still to come */

    const an_rule *const *items; /* the first few of an array */
    uint32_t item_count;
    const an_rule *others; /* the other items or properties */
    bool closed;           /* no other property is written, though it would be valid */

    bool whole, bounded;
    an_magnitudes signs[2]; /* of numbers with no sign, and with a minus */
} an_shape;

struct an_rule {
    an_shape *shapes; /* once compiled, only the possible ones */
    size_t count;
    bool possible;
};

/* The owner of any number of rules. Matching never changes them, so any number of threads may match at once. */
typedef struct an_schemas an_schemas;

enum {
    AN_SCHEMA_OF_OBJECT = 1, /* only objects count */
    AN_SCHEMA_LENIENT = 2,   /* keywords that cannot be enforced are passed over */
    AN_SCHEMA_CLOSED = 4,    /* an object that lists properties gets no others, unless the schema allows them */
};

/* NULL if memory ran out. The meter is told of the memory that compiling takes past the first megabyte. `formats` may
 * be NULL, and must outlive the rules. */
an_schemas *an_schemas_new(an_meter meter, an_format_cache *formats);
void an_schemas_free(an_schemas *schemas);
/* A failure names the keyword, and leaves `schemas` fit only to be freed. A schema that no value meets fails too. */
an_code an_schema_compile(an_schemas *schemas, const json_t *schema, unsigned flags, const an_rule **out,
                          an_error *error);
/* The memory that it holds. */
size_t an_schemas_bytes(const an_schemas *schemas);
/* The shapes that a text's first byte does not tell from another of their rule. A matcher follows no more at once. */
size_t an_schemas_branches(const an_schemas *schemas);

static inline bool an_takes_others(const an_shape *object) { return !object->closed && object->others->possible; }

static inline const an_rule *an_item_rule(const an_shape *array, uint32_t index) {
    return index < array->item_count ? array->items[index] : array->others;
}

/* Whether a string of this length, which has led to this state, can still be ended within the shape's lengths. */
static inline bool an_can_finish(const an_shape *string, uint32_t state, uint32_t length) {
    const an_automaton *a = string->automaton;
    uint32_t needed = length < string->least ? string->needs[length * a->state_count + state] : a->distance[state];
    return needed != AN_NEVER && (uint64_t)length + needed <= string->most;
}
