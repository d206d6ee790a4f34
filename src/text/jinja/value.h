/* value.h: the Python values that a template works with. They live in a run's arena and are passed by value.
 *
 * A string or a list is a view of a store that only grows. Appending to a view that ends where its store does writes in
 * place, since no other view can see past its own end. So `a = a + b` in a loop is linear, and slices are free.
 *
 * Every byte of a string has an origin: 0 for the template's own text, or a number that the caller gave to a part of
 * the input. Strings are only ever built by appending, which carries origins along. */
#pragma once

#include "text/jinja/run.h"

typedef enum {
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOL,
    JINJA_INT,
    JINJA_FLOAT,
    JINJA_STRING,
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_VIEW,      /* what range(), keys(), values() and items() give: a list that cannot be printed */
    JINJA_GENERATOR, /* what map, select and the like give: it has no length either, and is always true */
    JINJA_DICT,
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_BUILTIN,
} jinja_kind;

/* The bytes from the previous span's end to this one's share an origin. */
typedef struct {
    uint32_t end, origin;
} jinja_span;

typedef struct {
    char *bytes;
    jinja_span *spans;
    uint32_t used, capacity, span_count, span_capacity;
} jinja_text_store;

typedef struct jinja_value {
    jinja_kind kind : 8;
    bool markup;     /* a string that has been through `safe` */
    uint32_t origin; /* of anything but a string: its printed form gets it */
    union {
        const char *missing; /* the name of what is undefined, or NULL */
        int64_t integer;     /* booleans too */
        double real;
        struct {
            union {
                jinja_text_store *text; /* either may be NULL if the length is 0 */
                struct jinja_list_store *list;
            };
            uint32_t start, length;
        };
        struct jinja_dict *dict; /* namespaces too */
        struct jinja_loop *loop;
        const struct jinja_node *macro;
        struct {
            const struct jinja_builtin *builtin;
            const struct jinja_value *self; /* of a method */
        };
    };
} jinja_value;

typedef struct jinja_list_store {
    jinja_value *items;
    uint32_t used, capacity;
} jinja_list_store;

/* Two lists in the order of insertion, and a hash table of positions plus one. */
typedef struct jinja_dict {
    jinja_value keys, values;
    uint32_t *slots;
    size_t slot_count;
} jinja_dict;

typedef struct jinja_loop {
    jinja_value items;
    size_t index;
} jinja_loop;

/* An empty or zero value of a kind that points to nothing. */
static inline jinja_value jinja_empty(jinja_kind kind) {
    return (jinja_value){.kind = kind, .list = NULL, .start = 0, .length = 0};
}
static inline jinja_value jinja_undefined(void) { return jinja_empty(JINJA_UNDEFINED); }
static inline jinja_value jinja_bool(bool truth) { return (jinja_value){.kind = JINJA_BOOL, .integer = truth}; }
static inline jinja_value jinja_int(int64_t number) { return (jinja_value){.kind = JINJA_INT, .integer = number}; }
static inline jinja_value jinja_float(double number) { return (jinja_value){.kind = JINJA_FLOAT, .real = number}; }

static inline bool jinja_is_integer(jinja_value value) { return value.kind == JINJA_BOOL || value.kind == JINJA_INT; }
static inline bool jinja_is_number(jinja_value value) { return jinja_is_integer(value) || value.kind == JINJA_FLOAT; }
static inline bool jinja_is_listed(jinja_value value) {
    return value.kind >= JINJA_LIST && value.kind <= JINJA_GENERATOR;
}
static inline double jinja_real(jinja_value number) {
    return number.kind == JINJA_FLOAT ? number.real : (double)number.integer;
}
/* Undefined past the end. */
static inline jinja_value jinja_at(jinja_value list, size_t index) {
    return index < list.length ? list.list->items[list.start + index] : jinja_undefined();
}
/* A view of a string's bytes or a list's items. */
static inline jinja_value jinja_part(jinja_value whole, size_t start, size_t end) {
    whole.start += (uint32_t)start;
    whole.length = (uint32_t)(end - start);
    return whole;
}

/* Fails the run, and is undefined. */
#define jinja_invalid(run, ...) (an_jinja_fail(run, ANNEAL_INVALID, __VA_ARGS__), jinja_undefined())
#define jinja_unsupported(run, ...) (an_jinja_fail(run, ANNEAL_UNSUPPORTED, __VA_ARGS__), jinja_undefined())

/* Fails with "`operation` cannot take a list", or by naming what is undefined. */
jinja_value an_jinja_wrong_kind(jinja_run *run, const char *operation, jinja_value value);
const char *an_jinja_kind_name(jinja_value value);

void an_jinja_push(jinja_run *run, jinja_value *list, jinja_value item);
jinja_value an_jinja_pair(jinja_run *run, jinja_value first, jinja_value second);

bool an_jinja_truth(jinja_value value);
