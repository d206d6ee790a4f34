/* matcher_internal.h: the matcher's state, and the small steps on it that its files share. */
#pragma once

#include "text/constraint/matcher/trail.h"
#include "text/constraint/schema/rules.h"

/* One shape that the value in hand may turn out to have. */
typedef struct {
    const an_schema_shape *shape;
    uint32_t first, last; /* the words that begin as the text does; `first` is also an automaton's state */
    union {
        struct {
            int8_t to_least, to_most; /* how a number's digits compare with those of its bounds */
        };
        struct {
            uint32_t missing, left; /* of the listed properties that are still ahead: the required, and the possible */
        };
    };
    const an_schema_rule *inner; /* for the item or property in hand */
} an_json_reading;

typedef struct an_json_key {
    const struct an_json_key *earlier;
    uint64_t hash;
} an_json_key;

/* An open array or object. The outermost level stands for the whole text. */
typedef struct an_json_level {
    const struct an_json_level *outer;
    const an_json_reading *readings;
    const an_json_key *keys;
    uint32_t reading_count, depth;
    uint32_t count; /* items or properties that have ended */
    uint8_t indent; /* of its first member: 0 on the same line, and otherwise the gap's length */
    bool is_object;
    bool inside; /* the text is a member of an object that the matcher does not see */
} an_json_level;

typedef enum {
    AN_JSON_VALUE,
    AN_JSON_KEY,
    AN_JSON_COLON,
    AN_JSON_AFTER,
    AN_JSON_DONE,
    AN_JSON_LITERAL,
    /* In a string */
    AN_JSON_TEXT,
    AN_JSON_UTF8,
    AN_JSON_ESCAPE,
    AN_JSON_HEX,
    /* In a number */
    AN_JSON_SIGN,
    AN_JSON_WHOLE,
    AN_JSON_POINT,
    AN_JSON_FRACTION,
    AN_JSON_E,
    AN_JSON_E_SIGN,
    AN_JSON_EXPONENT,
} an_json_phase;

typedef struct {
    const an_json_level *level;
    const an_json_reading *leaf; /* of the string, key, number or literal in hand; a value's ascend by their rules */
    uint32_t leaf_count;
    uint32_t length; /* its characters, or its digits before any exponent */
    union {
        struct {
            uint64_t hash; /* of a key */
            uint32_t point;
            uint16_t high;         /* a surrogate that waits for its partner */
            uint8_t pending, size; /* bytes or digits still to come of a character, and bytes in all */
        };
        struct {
            uint16_t whole, significant, exponent;
            uint8_t exponent_digits;
            bool negative, shrinks;
        };
        struct {
            uint8_t gap; /* bytes of white space so far */
            bool line;   /* of which the first was a newline */
        };
    };
    uint8_t phase;
    bool in_key;
} an_json_state;

/* Room for as many readings as the leaf has. */
static inline an_json_reading *an_json_next_leaf(const an_json_state *state, an_trail *trail) {
    return an_trail_take(trail, state->leaf_count * sizeof(an_json_reading));
}

/* Goes on with these readings, and gives whether there are any. */
static inline bool an_json_set_leaf(an_json_state *state, const an_json_reading *readings, uint32_t count) {
    state->leaf = readings;
    state->leaf_count = count;
    return count > 0;
}

/* For a phase between values, which begins with no white space. */
static inline void an_json_enter(an_json_state *state, an_json_phase phase) {
    state->phase = (uint8_t)phase;
    state->gap = 0;
    state->line = false;
}
