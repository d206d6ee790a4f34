/* fields.h: typed settings from a JSON object.
 *
 * A wrong setting adds a problem that says what was found and what was expected, and reads as zero. So a reader asks
 * for every setting in turn, and the user hears of all mistakes at once. A null counts as absent. */
#pragma once

#include <jansson.h>

#include "base/problems.h"

typedef struct {
    json_t *object; /* borrowed; NULL has no settings */
    const char *file;
    const char *parent; /* the key that holds the object; NULL at the top */
    an_problems *problems;
} an_fields;

/* As a fallback, it makes absence an error. */
enum { AN_REQUIRED = INT32_MIN };

json_t *an_field(const an_fields *fields, const char *key);
an_fields an_field_object(const an_fields *fields, const char *key);
bool an_field_bool(const an_fields *fields, const char *key, bool fallback);
int32_t an_field_int(const an_fields *fields, const char *key, int32_t least, int32_t most, int32_t fallback);
double an_field_number(const an_fields *fields, const char *key, double least, double most, double fallback);

/* Adds the problem: `key` is this or that, "expected " and the rest. */
void an_field_wrong(const an_fields *fields, an_code code, const char *key, const char *format, ...) AN_PRINTF(4);
/* The same for one item of the list under `key`. */
void an_field_item_wrong(const an_fields *fields, an_code code, const char *key, size_t index, const char *expected);

bool an_json_is_text(const json_t *value, const char *text);
bool an_json_is_int(const json_t *value, int32_t least, int32_t most);

/* A value as a message shows it. */
typedef struct {
    char text[200];
} an_json_text;
an_json_text an_json_describe(const json_t *value);
