#include "model/source/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "model/fields.h"

enum { LENGTH_BYTES = 8, LARGEST_HEADER = 100000000 };

typedef struct {
    const char *name;
    uint64_t bits;
} element;

static const element elements[] = {
    {"BF16", 16},   {"F16", 16},    {"F32", 32},        {"F64", 64},        {"C64", 64}, {"BOOL", 8},
    {"U8", 8},      {"I8", 8},      {"U16", 16},        {"I16", 16},        {"U32", 32}, {"I32", 32},
    {"U64", 64},    {"I64", 64},    {"F8_E4M3", 8},     {"F8_E5M2", 8},     {"F4", 4},   {"F8_E8M0", 8},
    {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8},
};

typedef struct {
    const an_model_dir *dir;
    const char *name;
    const an_file *file;
    uint64_t data_start;
    an_safetensor_list *list;
} reader;

#define REFUSE(r, ...) an_problems_add((r)->dir->problems, ANNEAL_INVALID, (r)->name, __VA_ARGS__)

static bool out_of_memory(const reader *r) {
    an_problems_add(r->dir->problems, ANNEAL_NO_MEMORY, r->name, "out of memory");
    return false;
}

static bool read_header_length(const reader *r, uint64_t *length) {
    uint8_t bytes[LENGTH_BYTES];
    if (r->file->size < sizeof bytes) {
        REFUSE(r, "the file has %" PRIu64 " bytes, expected at least the 8 of the header's length", r->file->size);
        return false;
    }
    if (!an_model_dir_read(r->dir, r->name, r->file, 0, bytes, sizeof bytes)) return false;
    *length = 0;
    for (size_t i = 0; i < sizeof bytes; i++) *length |= (uint64_t)bytes[i] << (8 * i);
    uint64_t most = an_min(r->file->size - sizeof bytes, LARGEST_HEADER);
    if (*length >= 2 && *length <= most) return true;
    REFUSE(r, "the header's length is %" PRIu64 ", expected from 2 to %" PRIu64 " in a file of %" PRIu64 " bytes",
           *length, most, r->file->size);
    return false;
}

static json_t *parse_header(const reader *r, const char *text, size_t length) {
    json_error_t error;
    json_t *header;
    an_code code = an_json_parse(text, length, JSON_REJECT_DUPLICATES, &header, &error);
    if (!header)
        an_problems_add(r->dir->problems, code, r->name, "the header is not valid JSON: %s, at its byte %d", error.text,
                        error.position);
    return header;
}

static json_t *read_header(reader *r) {
    uint64_t length;
    if (!read_header_length(r, &length)) return NULL;
    r->data_start = LENGTH_BYTES + length;
    char *text = malloc(length);
    json_t *header = NULL;
    if (!text) {
        out_of_memory(r);
    } else if (an_model_dir_read(r->dir, r->name, r->file, LENGTH_BYTES, text, length)) {
        if (text[0] == '{')
            header = parse_header(r, text, length);
        else
            REFUSE(r, "the header begins with the byte 0x%02X, expected \"{\"", (unsigned char)text[0]);
    }
    free(text);
    return header;
}

static void check_metadata(const an_fields *header) {
    an_fields metadata = an_field_object(header, "__metadata__");
    const char *key;
    json_t *value;
    json_object_foreach(metadata.object, key, value) {
        if (!json_is_string(value)) an_field_wrong(&metadata, ANNEAL_INVALID, key, "a string");
    }
}

static const element *read_element(const an_fields *entry) {
    for (size_t i = 0; i < AN_COUNT(elements); i++)
        if (an_json_is_text(an_field(entry, "dtype"), elements[i].name)) return &elements[i];
    an_field_wrong(entry, ANNEAL_INVALID, "dtype", "one of the format's types, such as \"BF16\"");
    return NULL;
}

static uint64_t size_at(const json_t *list, size_t i) { return (uint64_t)json_integer_value(json_array_get(list, i)); }

static bool is_size_list(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (!json_is_integer(item) || json_integer_value(item) < 0) return false;
    }
    return json_is_array(list);
}

static bool check_size(const reader *r, const an_safetensor *tensor, uint64_t bits) {
    bool overflow = false, empty = false;
    for (size_t i = 0; i < tensor->rank; i++) {
        overflow |= __builtin_mul_overflow(bits, tensor->dims[i], &bits);
        empty |= tensor->dims[i] == 0;
    }
    if (overflow && !empty)
        REFUSE(r, "%.200s: its shape overflows, expected a size in bits that 64 bits can count", tensor->name);
    else if (bits % 8)
        REFUSE(r, "%.200s: its shape and dtype make %" PRIu64 " bits, expected whole bytes", tensor->name, bits);
    else if (bits / 8 != tensor->bytes)
        REFUSE(r, "%.200s: data_offsets span %" PRIu64 " bytes, expected %" PRIu64 " for its shape and dtype",
               tensor->name, tensor->bytes, bits / 8);
    else
        return true;
    return false;
}

static bool add_tensor(const reader *r, const an_fields *header, const char *name) {
    if (!json_is_object(an_field(header, name))) {
        an_field_wrong(header, ANNEAL_INVALID, name, "an object with dtype, shape and data_offsets");
        return false;
    }
    an_fields entry = an_field_object(header, name);
    const element *type = read_element(&entry);
    const json_t *shape = an_field(&entry, "shape");
    const json_t *range = an_field(&entry, "data_offsets");
    bool has_shape = is_size_list(shape);
    bool has_range = is_size_list(range) && json_array_size(range) == 2 && size_at(range, 0) <= size_at(range, 1);
    if (!has_shape) an_field_wrong(&entry, ANNEAL_INVALID, "shape", "a list of whole numbers, none negative");
    if (!has_range) an_field_wrong(&entry, ANNEAL_INVALID, "data_offsets", "[begin, end] with 0 <= begin <= end");
    if (!type || !has_shape || !has_range) return false;

    an_safetensor_list *list = r->list;
    size_t rank = json_array_size(shape);
    uint64_t *dims = an_arena_alloc(&list->arena, rank * sizeof *dims);
    an_safetensor tensor = {.name = an_arena_copy(&list->arena, name, strlen(name)),
                            .dtype = type->name,
                            .dims = dims,
                            .rank = rank,
                            .file_name = r->name,
                            .file = r->file,
                            .offset = r->data_start + size_at(range, 0),
                            .bytes = size_at(range, 1) - size_at(range, 0)};
    if (!dims || !tensor.name) return out_of_memory(r);
    if (!an_reserve(&list->items, &list->capacity, list->count + 1, sizeof tensor)) return out_of_memory(r);
    for (size_t i = 0; i < rank; i++) dims[i] = size_at(shape, i);
    if (!check_size(r, &tensor, type->bits)) return false;
    list->items[list->count++] = tensor;
    return true;
}

static int by_offset(const void *left, const void *right) {
    const an_safetensor *a = left, *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void check_layout(const reader *r, size_t first) {
    an_safetensor_list *list = r->list;
    if (list->count > first) qsort(list->items + first, list->count - first, sizeof *list->items, by_offset);
    uint64_t end = r->data_start;
    for (size_t i = first; i < list->count; i++) {
        const an_safetensor *tensor = &list->items[i];
        if (tensor->offset != end)
            REFUSE(r, "%.200s begins at offset %" PRIu64 ", expected %" PRIu64 ": %s", tensor->name,
                   tensor->offset - r->data_start, end - r->data_start,
                   tensor->offset < end ? "it overlaps another tensor" : "there is a gap before it");
        end = an_max(end, tensor->offset + tensor->bytes);
    }
    if (end != r->file->size)
        REFUSE(r, "the file has %" PRIu64 " bytes, expected %" PRIu64 ": %s", r->file->size, end,
               r->file->size < end ? "it was cut short" : "there are bytes after the last tensor");
}

bool an_safetensor_has_shape(const an_safetensor *tensor, const uint64_t *dims, size_t rank) {
    return tensor->rank == rank && memcmp(tensor->dims, dims, rank * sizeof *dims) == 0;
}

bool an_safetensors_list(const an_model_dir *dir, const char *name, const an_file *file, an_safetensor_list *list) {
    reader r = {.dir = dir, .name = name, .file = file, .list = list};
    an_fields header = {.object = read_header(&r), .file = name, .problems = dir->problems};
    if (!header.object) return false;
    check_metadata(&header);
    size_t first = list->count;
    bool complete = true;
    const char *key;
    json_t *value;
    json_object_foreach(header.object, key, value) {
        if (strcmp(key, "__metadata__") == 0) continue;
        if (!add_tensor(&r, &header, key)) complete = false;
    }
    json_decref(header.object);
    /* A tensor that could not be listed would be reported again, as a gap. */
    if (complete) check_layout(&r, first);
    return complete;
}
