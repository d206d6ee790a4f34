#include "service/tensors/codec.h"

#include <stdio.h>
#include <stdlib.h>

#define AS(type, base, offset) (*(type *)((char *)(base) + (offset)))

static json_t *encode_list(const an_field *f, const char *items, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) list = an_json_push(list, an_struct_json(f->items, items + i * f->size));
    return list;
}

static json_t *encode_field(const an_field *f, const void *from) {
    const char *at = (const char *)from + f->offset;
    switch (f->kind) {
    case AN_FLAG_FIELD: return json_boolean(AS(bool, at, 0));
    case AN_WHOLE_FIELD:
        return json_integer(f->size == 1 ? AS(uint8_t, at, 0) : f->size == 4 ? AS(int32_t, at, 0) : AS(int64_t, at, 0));
    case AN_REAL_FIELD: {
        double real = f->size == 4 ? AS(float, at, 0) : AS(double, at, 0);
        return isfinite(real) ? json_real(real) : json_sprintf("%f", real);
    }
    case AN_CHARS_FIELD: return json_string(at);
    case AN_LIST_FIELD: return encode_list(f, AS(char *, at, 0), AS(size_t, from, f->count_offset));
    default: break;
    }
    const char *text = AS(char *, at, 0);
    return !text ? json_null()
                 : json_stringn(text, f->kind == AN_SIZED_FIELD ? AS(size_t, from, f->count_offset) : strlen(text));
}

json_t *an_struct_json(const an_field *fields, const void *from) {
    if (!fields->name[0]) return encode_field(fields, from);
    json_t *object = json_object();
    for (const an_field *f = fields; f->name; f++) object = an_json_put(object, f->name, encode_field(f, from));
    return object;
}

static void decode_number(const an_field *f, const json_t *value, char *at) {
    double real = json_is_string(value) ? strtod(json_string_value(value), NULL) : json_number_value(value);
    if (f->kind == AN_FLAG_FIELD) AS(bool, at, 0) = json_is_true(value);
    if (f->kind == AN_WHOLE_FIELD && f->size == 1) AS(uint8_t, at, 0) = (uint8_t)json_integer_value(value);
    if (f->kind == AN_WHOLE_FIELD && f->size == 4) AS(int32_t, at, 0) = (int32_t)json_integer_value(value);
    if (f->kind == AN_WHOLE_FIELD && f->size == 8) AS(int64_t, at, 0) = json_integer_value(value);
    if (f->kind == AN_REAL_FIELD && f->size == 4) AS(float, at, 0) = (float)real;
    if (f->kind == AN_REAL_FIELD && f->size == 8) AS(double, at, 0) = real;
}

static bool decode_list(const an_field *f, const json_t *list, void *to, an_arena *arena) {
    size_t count = AS(size_t, to, f->count_offset) = json_array_size(list);
    char *items = AS(char *, to, f->offset) = count ? an_arena_alloc(arena, count * f->size) : NULL;
    for (size_t i = 0; i < count; i++)
        if (!items || !an_read_struct(f->items, json_array_get(list, i), items + i * f->size, arena)) return false;
    return true;
}

static bool decode_field(const an_field *f, const json_t *value, void *to, an_arena *arena) {
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    switch (f->kind) {
    case AN_LIST_FIELD: return decode_list(f, value, to, arena);
    case AN_CHARS_FIELD: return snprintf((char *)to + f->offset, f->size, "%s", text) >= 0;
    case AN_SIZED_FIELD: AS(size_t, to, f->count_offset) = json_string_length(value); break;
    case AN_TEXT_FIELD: break;
    case AN_OPTIONAL_FIELD:
        if (json_is_string(value)) break;
        return true;
    default:
        if (value) decode_number(f, value, (char *)to + f->offset);
        return true;
    }
    return (AS(char *, to, f->offset) = an_arena_copy(arena, text, json_string_length(value))) != NULL;
}

bool an_read_struct(const an_field *fields, const json_t *from, void *to, an_arena *arena) {
    for (const an_field *f = fields; f->name; f++)
        if (!decode_field(f, f->name[0] ? json_object_get(from, f->name) : from, to, arena)) return false;
    return true;
}
