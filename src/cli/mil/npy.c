#include "cli/mil/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, LONGEST_HEADER = 64 << 10 };

typedef struct {
    char kind; /* b, i, u or f */
    size_t size;
    bool big_endian, column_major;
    an_type shape;
} layout;

/* The text after 'key': in the header, which is a Python dictionary; "" if the key is missing. */
static const char *field(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

/* Reads a Python tuple of sizes. Python 2 wrote an L after each. */
static bool read_sizes(const char *at, an_type *shape) {
    if (*at != '(') return false;
    for (;;) {
        at += 1 + strspn(at + 1, " ");
        if (*at == ')') return true;
        char *end;
        int64_t size = strtoll(at, &end, 10);
        if (end == at || size < 0 || shape->rank == AN_MAX_RANK) return false;
        shape->dims[shape->rank++] = size;
        at = end + strspn(end, "L ");
        if (*at != ',') return *at == ')';
    }
}

static an_code parse_shape(const char *text, an_type *shape, an_error *error) {
    if (!read_sizes(text, shape))
        return an_fail(error, ANNEAL_INVALID, "its header has no shape of at most %d sizes", AN_MAX_RANK);
    return an_type_fits(shape) ? ANNEAL_OK : an_fail(error, ANNEAL_LIMIT, "its shape is too large");
}

static an_code parse_header(const char *header, layout *out, an_error *error) {
    const char *type = field(header, "descr");
    char name[8] = {0};
    memcpy(name, type, an_min(strcspn(type, "'\""), sizeof name - 1));
    if (!name[0] || !strchr("<>|=", name[0]) || !an_is_among(name + 1, "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8"))
        return an_fail(error, ANNEAL_UNSUPPORTED, "its elements are '%s', expected plain numbers or bools", name);
    *out = (layout){.kind = name[1],
                    .size = (size_t)(name[2] - '0'),
                    .big_endian = name[0] == '>',
                    .column_major = field(header, "fortran_order")[0] == 'T'};
    return parse_shape(field(header, "shape"), &out->shape, error);
}

static an_code read_header(const an_file *file, layout *out, uint64_t *start, an_error *error) {
    uint8_t lead[MAGIC_BYTES + 6] = {0};
    AN_TRY(an_file_read(file, 0, lead, an_min(file->size, sizeof lead), error));
    if (memcmp(lead, MAGIC, MAGIC_BYTES) != 0 || lead[MAGIC_BYTES] < 1 || lead[MAGIC_BYTES] > 3)
        return an_fail(error, ANNEAL_INVALID, "this is not a .npy file%s",
                       lead[0] == 'P' ? "; unpack an .npz first" : "");
    size_t length = 0, length_bytes = lead[MAGIC_BYTES] == 1 ? 2 : 4;
    memcpy(&length, lead + MAGIC_BYTES + 2, length_bytes);
    *start = MAGIC_BYTES + 2 + length_bytes + length;
    if (length > LONGEST_HEADER || *start > file->size)
        return an_fail(error, ANNEAL_INVALID, "its header is cut short, or too long");
    char *header = calloc(length + 1, 1);
    an_code code = header ? an_file_read(file, *start - length, header, length, error) : an_no_memory(error);
    if (code == ANNEAL_OK) code = parse_header(header, out, error);
    free(header);
    return code;
}

static double element(const layout *from, const uint8_t *bytes) {
    uint64_t bits = 0;
    for (size_t i = 0; i < from->size; i++) bits = bits << 8 | bytes[from->big_endian ? i : from->size - 1 - i];
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    if (from->kind == 'f')
        return from->size == 8 ? wide : an_element_get(from->size == 4 ? AN_FP32 : AN_FP16, &bits, 0);
    uint64_t sign = from->kind == 'i' ? (uint64_t)1 << (8 * from->size - 1) : 0;
    return sign ? (double)(int64_t)((bits ^ sign) - sign) : (double)bits;
}

/* Where the file holds the element that has this index in row-major order. */
static size_t stored_at(const layout *from, size_t index) {
    if (!from->column_major) return index;
    size_t position = 0;
    for (int axis = from->shape.rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)from->shape.dims[axis];
        position = position * size + index % size;
        index /= size;
    }
    return position;
}

static an_code convert(const layout *from, const uint8_t *bytes, an_npy_array *out, an_error *error) {
    an_dtype dtype = out->type.dtype;
    bool rounded = false;
    for (size_t i = 0, count = (size_t)an_type_elements(&out->type, 0); i < count; i++) {
        double number = element(from, bytes + stored_at(from, i) * from->size);
        an_element_set(dtype, out->data, i, number);
        double held = an_element_get(dtype, out->data, i);
        if (held == number || (isnan(held) && isnan(number))) continue;
        if (!an_dtype_is_float(dtype) || !isfinite(held))
            return an_fail(error, ANNEAL_INVALID, "element %zu is %.10g, which %s cannot hold", i, number,
                           an_dtype_name(dtype));
        rounded = true;
    }
    if (rounded)
        (void)snprintf(out->written_as, sizeof out->written_as, "%s%u", from->kind == 'f' ? "float" : "int",
                       8U * (uint8_t)from->size);
    return ANNEAL_OK;
}

static an_code read_array(const an_file *file, an_dtype dtype, an_npy_array *out, an_error *error) {
    layout from;
    uint64_t start;
    AN_TRY(read_header(file, &from, &start, error));
    size_t size = (size_t)an_type_elements(&from.shape, 0) * from.size;
    if (file->size - start != size)
        return an_fail(error, ANNEAL_INVALID, "it has %" PRIu64 " bytes of elements, and its header says %zu",
                       file->size - start, size);
    out->type = from.shape;
    out->type.dtype = dtype;
    out->data = malloc(an_type_bytes(&out->type) + 1);
    uint8_t *bytes = malloc(size + 1);
    an_code code = bytes && out->data ? an_file_read(file, start, bytes, size, error) : an_no_memory(error);
    if (code == ANNEAL_OK) code = convert(&from, bytes, out, error);
    free(bytes);
    return code;
}

an_code an_npy_read(const char *path, an_dtype dtype, an_npy_array *out, an_error *error) {
    *out = (an_npy_array){0};
    an_file *file;
    AN_TRY(an_file_open(path, &file, error));
    an_code code = read_array(file, dtype, out, error);
    an_file_close(file);
    if (code != ANNEAL_OK) an_error_prefix(error, "%s", path);
    return code;
}

static const char *kind_of(an_dtype dtype) {
    if (dtype == AN_BOOL) return "b";
    if (an_dtype_is_float(dtype)) return "f";
    return an_dtype_is_signed(dtype) ? "i" : "u";
}

an_code an_npy_write(const char *path, const an_type *type, const void *data, an_error *error) {
    an_dtype dtype = type->dtype;
    size_t size = an_dtype_bits(dtype) / 8;
    an_buffer file = {0};
    an_buffer_add(&file, MAGIC "\1\0\0\0", MAGIC_BYTES + 4);
    an_buffer_printf(&file, "{'descr': '%s%s%zu', 'fortran_order': False, 'shape': (", size == 1 ? "|" : "<",
                     kind_of(dtype), size);
    for (int i = 0; i < type->rank; i++) an_buffer_printf(&file, "%" PRId64 ", ", type->dims[i]);
    an_buffer_add_text(&file, "), }");
    /* Spaces and a newline bring the elements to a multiple of 64 bytes. */
    size_t padding = an_round_up(file.length + 1, 64) - (file.length + 1);
    an_buffer_printf(&file, "%*s\n", (int)padding, "");
    uint16_t length = (uint16_t)(file.length - MAGIC_BYTES - 4);
    if (!file.failed) memcpy(file.data + MAGIC_BYTES + 2, &length, sizeof length);
    an_buffer_add(&file, data, an_type_bytes(type));
    an_code code = file.failed ? an_no_memory(error) : an_write_file(path, file.data, file.length, error);
    an_buffer_free(&file);
    return code;
}
