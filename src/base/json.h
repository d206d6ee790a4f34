/* json.h: jansson's parser, made safe when memory runs out, and ways to build a value that need only one check for
 * failure, at the end. */
#pragma once

#include <jansson.h>

#include "base/memory.h"

/* What one pass over a text tells before it is parsed. */
typedef struct {
    size_t longest_token;      /* at least the length of the longest string, number or word */
    size_t commas, containers; /* outside strings */
} an_json_extent;

an_json_extent an_json_measure(const char *text, size_t length);

/* As json_loadb. Gives ANNEAL_NO_MEMORY, or ANNEAL_INVALID with the place and the reason in `fault`. */
an_code an_json_parse(const char *text, size_t length, size_t flags, json_t **out, json_error_t *fault);
/* The same for text that people wrote: it may begin with a byte order mark, and if an integer is past 64 bits, all are
 * read as reals. */
an_code an_json_parse_loosely(const char *text, size_t length, size_t flags, json_t **out, json_error_t *fault);

/* NULL if the field is absent or null: clients send null for what they do not mean to send. */
static inline json_t *an_json_given(const json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

/* Whether it is this string. */
static inline bool an_json_is(const json_t *value, const char *text) {
    return json_is_string(value) && json_string_length(value) == strlen(text) &&
           !strcmp(json_string_value(value), text);
}

/* These add a value and return the container. If the value or the container is NULL, or memory runs out, they release
 * both and return NULL. */
json_t *an_json_push(json_t *array, json_t *item);
json_t *an_json_put(json_t *object, const char *key, json_t *value);
/* A shape as an array. A size that varies is negative, and becomes null. */
json_t *an_json_sizes(const int64_t *sizes, int count);

/* Adds compact text, and releases the value. A NULL value fails the buffer. */
void an_json_write(an_buffer *out, json_t *value);
