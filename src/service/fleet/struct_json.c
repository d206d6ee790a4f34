#include "service/fleet/struct_json.h"

#include <stdio.h>
#include <stdlib.h>

#define AS(type, base, offset) (*(type *)((char *)(base) + (offset)))

/* ---- Writing ---- */

static json_int_t get_whole(const an_struct_field *f, const void *from) {
    if (f->size == 1) return AS(uint8_t, from, f->offset);
    return f->size == 4 ? AS(int32_t, from, f->offset) : AS(int64_t, from, f->offset);
}

/* JSON has no number that is not finite, so such a one goes as a string. */
static json_t *encode_real(const an_struct_field *f, const void *from) {
    double real = f->size == 4 ? AS(float, from, f->offset) : AS(double, from, f->offset);
    return isfinite(real) ? json_real(real) : json_sprintf("%f", real);
}

static json_t *encode_text(const an_struct_field *f, const void *from) {
    const char *text = AS(char *, from, f->offset);
    if (!text) return json_null();
    return json_stringn(text, f->kind == AN_SIZED_FIELD ? AS(size_t, from, f->count_offset) : strlen(text));
}

static json_t *encode_list(const an_struct_field *f, const void *from) {
    const char *items = AS(char *, from, f->offset);
    json_t *list = json_array();
    for (size_t i = 0; i < AS(size_t, from, f->count_offset); i++)
        list = an_json_push(list, an_struct_to_json(f->items, items + i * f->size));
    return list;
}

static json_t *encode_field(const an_struct_field *f, const void *from) {
    switch (f->kind) {
    case AN_FLAG_FIELD: return json_boolean(AS(bool, from, f->offset));
    case AN_WHOLE_FIELD: return json_integer(get_whole(f, from));
    case AN_REAL_FIELD: return encode_real(f, from);
    case AN_CHARS_FIELD: return json_string((const char *)from + f->offset);
    case AN_TEXT_FIELD:
    case AN_OPTIONAL_FIELD:
    case AN_SIZED_FIELD: return encode_text(f, from);
    case AN_LIST_FIELD: return encode_list(f, from);
    }
    return NULL;
}

json_t *an_struct_to_json(const an_struct_field *fields, const void *from) {
    json_t *object = json_object();
    for (const an_struct_field *f = fields; f->name; f++) object = an_json_put(object, f->name, encode_field(f, from));
    return object;
}

/* ---- Reading ---- */

static void set_whole(const an_struct_field *f, json_int_t whole, void *to) {
    if (f->size == 1) AS(uint8_t, to, f->offset) = (uint8_t)whole;
    if (f->size == 4) AS(int32_t, to, f->offset) = (int32_t)whole;
    if (f->size == 8) AS(int64_t, to, f->offset) = whole;
}

static void decode_real(const an_struct_field *f, const json_t *value, void *to) {
    double real = json_is_string(value) ? strtod(json_string_value(value), NULL) : json_number_value(value);
    if (f->size == 4) AS(float, to, f->offset) = (float)real;
    if (f->size == 8) AS(double, to, f->offset) = real;
}

static const char *text_of(const json_t *value) { return json_is_string(value) ? json_string_value(value) : ""; }

static bool decode_text(const an_struct_field *f, const json_t *value, void *to, an_arena *arena) {
    char *copy = an_arena_copy(arena, text_of(value), json_string_length(value));
    AS(char *, to, f->offset) = copy;
    if (f->kind == AN_SIZED_FIELD) AS(size_t, to, f->count_offset) = json_string_length(value);
    return copy != NULL;
}

static bool decode_list(const an_struct_field *f, const json_t *list, void *to, an_arena *arena) {
    size_t count = json_array_size(list);
    char *items = count ? an_arena_alloc(arena, count * f->size) : NULL;
    AS(char *, to, f->offset) = items;
    AS(size_t, to, f->count_offset) = count;
    if (count && !items) return false;
    for (size_t i = 0; i < count; i++)
        if (!an_struct_from_json(f->items, json_array_get(list, i), items + i * f->size, arena)) return false;
    return true;
}

static bool decode_field(const an_struct_field *f, const json_t *value, void *to, an_arena *arena) {
    switch (f->kind) {
    case AN_FLAG_FIELD:
        if (value) AS(bool, to, f->offset) = json_is_true(value);
        return true;
    case AN_WHOLE_FIELD:
        if (value) set_whole(f, json_integer_value(value), to);
        return true;
    case AN_REAL_FIELD:
        if (value) decode_real(f, value, to);
        return true;
    case AN_CHARS_FIELD: (void)snprintf((char *)to + f->offset, f->size, "%s", text_of(value)); return true;
    case AN_OPTIONAL_FIELD: return json_is_string(value) ? decode_text(f, value, to, arena) : true;
    case AN_TEXT_FIELD:
    case AN_SIZED_FIELD: return decode_text(f, value, to, arena);
    case AN_LIST_FIELD: return decode_list(f, value, to, arena);
    }
    return false;
}

bool an_struct_from_json(const an_struct_field *fields, const json_t *from, void *to, an_arena *arena) {
    for (const an_struct_field *f = fields; f->name; f++)
        if (!decode_field(f, json_object_get(from, f->name), to, arena)) return false;
    return true;
}
