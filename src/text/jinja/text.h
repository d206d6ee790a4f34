/* text.h: strings. They are always valid UTF-8, and positions here count bytes. */
#pragma once

#include <string.h>

#include "text/jinja/value.h"

#define JINJA_NOWHERE SIZE_MAX

typedef enum { JINJA_LEFT = 1, JINJA_RIGHT = 2, JINJA_BOTH = 3 } jinja_side;
typedef enum { JINJA_LOWER, JINJA_UPPER, JINJA_CAPITALIZE } jinja_case;

/* Not followed by a zero. */
static inline const char *jinja_bytes(jinja_value string) {
    return string.length ? string.text->bytes + string.start : "";
}
static inline bool jinja_text_is(jinja_value string, const char *text) {
    return string.kind == JINJA_STRING && string.length == strlen(text) &&
           memcmp(jinja_bytes(string), text, string.length) == 0;
}
/* The arguments of "%.*s" in a message. */
#define JINJA_SHOW(string) (int)an_min((string).length, 200), jinja_bytes(string)

/* A copy of text from outside, which must be UTF-8. It is followed by a zero, and its store is never written to again,
 * so threads may share it. */
jinja_value an_jinja_string(jinja_run *run, const char *bytes, size_t length, uint32_t origin);
static inline jinja_value jinja_literal(jinja_run *run, const char *text) {
    return an_jinja_string(run, text, strlen(text), 0);
}

void an_jinja_append(jinja_run *run, jinja_value *string, jinja_value more);
void an_jinja_append_bytes(jinja_run *run, jinja_value *string, const char *bytes, size_t length, uint32_t origin);
void an_jinja_append_point(jinja_run *run, jinja_value *string, int32_t point, uint32_t origin);
static inline void jinja_append_text(jinja_run *run, jinja_value *string, const char *text, uint32_t origin) {
    an_jinja_append_bytes(run, string, text, strlen(text), origin);
}

/* The origin of a byte, and the position in the string where that origin ends. */
jinja_span an_jinja_span_at(jinja_value string, size_t at);

int32_t an_jinja_point_at(jinja_value string, size_t at);
size_t an_jinja_next_character(jinja_value string, size_t at);
size_t an_jinja_previous_character(jinja_value string, size_t at);
size_t an_jinja_count_characters(jinja_run *run, jinja_value string);
/* As Python's str.isspace. */
bool an_jinja_is_space(int32_t point);

/* The first match at or after `from`, or the last of all; JINJA_NOWHERE if there is none. */
size_t an_jinja_find(jinja_run *run, jinja_value string, jinja_value needle, size_t from);
size_t an_jinja_find_last(jinja_run *run, jinja_value string, jinja_value needle);
/* `characters` is a string, or none for white space. */
jinja_value an_jinja_strip(jinja_run *run, jinja_value string, jinja_value characters, jinja_side side);
/* A negative count replaces all. */
jinja_value an_jinja_replace(jinja_run *run, jinja_value string, jinja_value old, jinja_value with, int64_t count);
jinja_value an_jinja_change_case(jinja_run *run, jinja_value string, jinja_case wanted);
jinja_value an_jinja_lines(jinja_run *run, jinja_value string);
