#include "model/fields.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { SHOWN = 160 }; /* bytes of a value that a message quotes */

bool an_json_is_text(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

bool an_json_is_int(const json_t *value, int32_t least, int32_t most) {
    double number = json_number_value(value);
    return json_is_number(value) && number >= least && number <= most && number == floor(number);
}

static an_json_text describe_item(const json_t *value) {
    static const char *const kinds[] = {[JSON_OBJECT] = "an object",
                                        [JSON_ARRAY] = "a list",
                                        [JSON_TRUE] = "true",
                                        [JSON_FALSE] = "false",
                                        [JSON_NULL] = "null"};
    an_json_text out;
    if (json_is_string(value))
        (void)snprintf(out.text, sizeof out.text, "\"%.*s\"%s", SHOWN, json_string_value(value),
                       json_string_length(value) > SHOWN ? "..." : "");
    else if (json_is_number(value))
        (void)snprintf(out.text, sizeof out.text, "%.15g", json_number_value(value));
    else
        (void)snprintf(out.text, sizeof out.text, "%s", value ? kinds[json_typeof(value)] : "missing");
    return out;
}

an_json_text an_json_describe(const json_t *value) {
    if (!json_is_array(value)) return describe_item(value);
    an_json_text out = {"["};
    size_t at = 1, shown = 0;
    while (shown < json_array_size(value)) {
        an_json_text item = describe_item(json_array_get(value, shown));
        if (at + strlen(item.text) > SHOWN / 2) break;
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s%s", shown ? ", " : "", item.text);
        shown++;
    }
    const char *rest = shown ? ", ..." : "...";
    (void)snprintf(out.text + at, sizeof out.text - at, "%s]", shown < json_array_size(value) ? rest : "");
    return out;
}

void an_field_wrong(const an_fields *fields, an_code code, const char *key, const char *format, ...) {
    char expected[400];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(expected, sizeof expected, format, arguments);
    va_end(arguments);
    an_json_text found = an_json_describe(json_object_get(fields->object, key));
    an_problems_add(fields->problems, code, fields->file, "%.200s%s%.200s is %s, expected %s",
                    fields->parent ? fields->parent : "", fields->parent ? "." : "", key, found.text, expected);
}

void an_field_item_wrong(const an_fields *fields, an_code code, const char *key, size_t index, const char *expected) {
    an_json_text found = an_json_describe(json_array_get(json_object_get(fields->object, key), index));
    an_problems_add(fields->problems, code, fields->file, "%.200s%s%.200s[%zu] is %s, expected %s",
                    fields->parent ? fields->parent : "", fields->parent ? "." : "", key, index, found.text, expected);
}

json_t *an_field(const an_fields *fields, const char *key) {
    json_t *value = json_object_get(fields->object, key);
    return json_is_null(value) ? NULL : value;
}

an_fields an_field_object(const an_fields *fields, const char *key) {
    json_t *value = an_field(fields, key);
    if (value && !json_is_object(value)) an_field_wrong(fields, ANNEAL_INVALID, key, "an object");
    json_t *object = json_is_object(value) ? value : NULL;
    return (an_fields){.object = object, .file = fields->file, .parent = key, .problems = fields->problems};
}

bool an_field_bool(const an_fields *fields, const char *key, bool fallback) {
    const json_t *value = an_field(fields, key);
    if (!value) return fallback;
    if (!json_is_boolean(value)) an_field_wrong(fields, ANNEAL_INVALID, key, "true or false");
    return json_is_true(value);
}

int32_t an_field_int(const an_fields *fields, const char *key, int32_t least, int32_t most, int32_t fallback) {
    const json_t *value = an_field(fields, key);
    if (!value && fallback != AN_REQUIRED) return fallback;
    if (an_json_is_int(value, least, most)) return (int32_t)json_number_value(value);
    an_field_wrong(fields, ANNEAL_INVALID, key, "a whole number from %d to %d", least, most);
    return 0;
}

double an_field_number(const an_fields *fields, const char *key, double least, double most, double fallback) {
    const json_t *value = an_field(fields, key);
    if (!value && fallback != AN_REQUIRED) return fallback;
    double number = json_number_value(value);
    if (json_is_number(value) && number >= least && number <= most) return number;
    an_field_wrong(fields, ANNEAL_INVALID, key, "a number from %g to %g", least, most);
    return 0;
}
