/* matcher.h: follows a JSON text a byte at a time, and takes a byte only if the text can still be ended validly.
 *
 * However a schema branches, all its readings of a text agree on where strings and brackets are. So there is one
 * stack, and each level of it holds the readings that are still open: the cost does not multiply with depth. A step
 * changes nothing that the old state points to, so to go back is to keep a copy, and to rewind the trail. */
#pragma once

#include "text/constraint/schema/schema.h"

enum { AN_MOST_TRAIL_BYTES = 32 << 20, AN_MOST_TRAIL_WORK = 1 << 29 };

/* Memory that is given back in the reverse order, and the count of what a matcher has spent. Start from {0}. */
typedef struct {
    struct an_trail_block *first;
    struct an_trail_mark {
        struct an_trail_block *block;
        size_t used;
    } top;        /* to rewind, put an earlier one back */
    size_t bytes; /* that it holds */
    size_t kept;  /* by the last checkpoint that moved the state */
    size_t work;  /* since the last checkpoint: a unit for each reading that a byte was tried on */
    bool failed, past_limit;
} an_trail;

/* NULL, with `failed` set, if memory ran out or the limit is reached. */
void *an_trail_take(an_trail *trail, size_t size);
void an_trail_free(an_trail *trail);
/* Why it has failed, if it has. */
an_code an_trail_check(const an_trail *trail, an_error *error);

/* One shape that the value in hand may turn out to have. */
typedef struct {
    const an_shape *shape;
    uint32_t first, last; /* the words that begin as the text does; `first` is also an automaton's state */
    union {
        struct {
            int8_t to_least, to_most; /* how a number's digits compare with those of its bounds */
        };
        struct {
            uint32_t missing, left; /* of the listed properties that are still ahead: the required, and the possible */
        };
    };
    const an_rule *inner; /* for the item or property in hand */
} an_reading;

typedef struct an_key {
    const struct an_key *earlier;
    uint64_t hash;
} an_key;

/* An open array or object. The outermost level stands for the whole text. */
typedef struct an_level {
    const struct an_level *outer;
    const an_reading *readings;
    const an_key *keys;
    uint32_t reading_count, depth;
    uint32_t count; /* items or properties that have ended */
    uint8_t indent; /* of its first member: 0 on the same line, and otherwise the gap's length */
    bool is_object;
    bool inside; /* the text is a member of an object that the matcher does not see */
} an_level;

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
    const an_level *level;
    const an_reading *leaf; /* of the string, key, number or literal in hand; a value's ascend by their rules */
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

/* Each is false if the byte cannot come next, or the trail has failed. The state is then of no further use. */
bool an_json_start(an_json_state *state, const an_rule *rule, an_trail *trail);
/* For a value that a printer indents by one more level. */
bool an_json_start_inside(an_json_state *state, const an_rule *rule, an_trail *trail);
bool an_json_step(an_json_state *state, uint8_t byte, an_trail *trail);
/* Call it between tokens. It starts the count of work afresh, and may move the state and drop the rest of the trail, so
 * no other state or mark outlives it. `state` is NULL outside JSON. */
void an_json_checkpoint(an_json_state *state, an_trail *trail);
/* Whether the text is whole as it stands. Only a number can be that and yet go on. */
bool an_json_may_end(const an_json_state *state);
/* The next byte of the white space that a model most likely writes here; 0 for none, and -1 if there is no telling. */
int an_json_usual_gap(const an_json_state *state);

/* What the state makes of text that needs no escapes. */
typedef struct {
    uint32_t room; /* any such text of up to this many characters is taken */
    bool more;     /* and some other text may be */
    /* If `shape` is set, states that agree on these take the same texts of up to the length asked about. */
    const an_shape *shape;
    uint32_t state, length; /* the halves of a hash of each reading's state and length */
} an_json_outlook;

an_json_outlook an_json_look_ahead(const an_json_state *state, uint32_t longest);

/* ---- Between matcher.c and the files for strings and numbers ---- */

/* Room for as many readings as the leaf has. */
static inline an_reading *an_next_leaf(const an_json_state *state, an_trail *trail) {
    return an_trail_take(trail, state->leaf_count * sizeof(an_reading));
}

/* Goes on with these readings, if there are any. */
static inline bool an_set_leaf(an_json_state *state, const an_reading *readings, uint32_t count) {
    state->leaf = readings;
    state->leaf_count = count;
    return count > 0;
}

/* The value in hand has ended, with the leaf as its readings. */
bool an_json_end_value(an_json_state *state, an_trail *trail);
bool an_json_end_key(an_json_state *state, an_trail *trail);
/* Whether the object may go on with this one of its words, or with a name that is not among them. */
bool an_may_name(const an_level *level, const an_reading *object, uint32_t word);
static inline bool an_may_name_other(const an_reading *object) {
    return !object->missing && an_takes_others(object->shape);
}
bool an_json_step_string(an_json_state *state, uint8_t byte, an_trail *trail);
bool an_json_step_number(an_json_state *state, uint8_t byte, an_trail *trail);
bool an_number_may_end(const an_json_state *state, const an_reading *reading);
