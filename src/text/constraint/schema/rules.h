/* rules.h: a JSON Schema in a form that a matcher can follow from left to right with no dead end.
 *
 * A rule is a choice of shapes, and a shape is one JSON type with all that the schema says about it. References,
 * intersections and unions are gone: rules point at one another, and may form cycles. */
#pragma once

#include "text/constraint/automaton/automaton.h"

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

typedef struct an_schema_rule an_schema_rule;

/* One of a string's values, or a property's name. A shape's words are sorted. */
typedef struct {
    const uint32_t *points;
    uint32_t length;
    bool required;
    /* In the schema's order: its place, the required properties after it, and all those after it that are possible. */
    uint32_t place, required_later, later;
    const an_schema_rule *value;
} an_schema_word;

/* A magnitude. There is no zero at the front of the whole part, unless that is all of it, or at the end of the rest. */
typedef struct {
    const char *digits; /* NULL for no bound */
    uint32_t whole, count;
} an_schema_decimal;

typedef struct {
    bool possible;
    an_schema_decimal least, most;
} an_schema_magnitudes;

typedef struct {
    const an_schema_rule *rule; /* the one that it belongs to */
    an_json_kind kind;
    bool possible;        /* some value has it */
    uint32_t least, most; /* characters, items or properties */

    const an_schema_word *words; /* NULL for a string that is not one of a list */
    uint32_t word_count, required_count, possible_count;
    const an_automaton *automaton; /* or NULL */
    const uint32_t *needs;         /* [length][state], below `least`: the fewest characters still to come */

    const an_schema_rule *const *items; /* the first few of an array */
    uint32_t item_count;
    const an_schema_rule *others; /* the other items or properties */
    bool closed;                  /* no other property is written, though it would be valid */

    bool whole, bounded;
    an_schema_magnitudes signs[2]; /* of numbers with no sign, and with a minus */
} an_schema_shape;

struct an_schema_rule {
    an_schema_shape *shapes; /* once compiled, only the possible ones */
    size_t count;
    bool possible;
};

static inline bool an_schema_takes_others(const an_schema_shape *object) {
    return !object->closed && object->others->possible;
}

static inline const an_schema_rule *an_schema_item_rule(const an_schema_shape *array, uint32_t index) {
    return index < array->item_count ? array->items[index] : array->others;
}

/* Whether a string of this length, which has led to this state, can still be ended within the shape's lengths. */
static inline bool an_schema_can_finish(const an_schema_shape *string, uint32_t state, uint32_t length) {
    const an_automaton *a = string->automaton;
    uint32_t needed = length < string->least ? string->needs[length * a->state_count + state] : a->distance[state];
    return needed != AN_NEVER && (uint64_t)length + needed <= string->most;
}
