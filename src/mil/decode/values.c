#include "mil/decode/values.h"

#include <inttypes.h>
#include <string.h>

#include "mil/decode/names.h"

enum { TYPE_TENSOR = 1, TYPE_LIST = 2, TYPE_TUPLE = 3, TYPE_DICT = 4, TYPE_STATE = 5, STATE_TYPE = 1 };
enum { TENSOR_DTYPE = 1, TENSOR_RANK = 2, TENSOR_DIMS = 3 };
enum { DIM_CONSTANT = 1, DIM_UNKNOWN = 2, CONSTANT_SIZE = 1, UNKNOWN_VARIADIC = 1 };
enum { VALUE_TYPE = 2, VALUE_IMMEDIATE = 3, VALUE_BLOB = 5, IMMEDIATE_TENSOR = 1, BLOB_PATH = 1, BLOB_OFFSET = 2 };
enum { FLOATS = 1, INTS = 2, BOOLS = 3, STRINGS = 4, LONG_INTS = 5, BYTES = 7, ELEMENTS = 1 };

static const struct {
    uint64_t code;
    an_dtype dtype;
} DTYPES[] = {
    {1, AN_BOOL},    {2, AN_STRING}, {10, AN_FP16},  {11, AN_FP32},  {13, AN_BF16},   {21, AN_INT8},
    {22, AN_INT16},  {23, AN_INT32}, {25, AN_INT4},  {31, AN_UINT8}, {32, AN_UINT16}, {33, AN_UINT32},
    {34, AN_UINT64}, {35, AN_UINT4}, {36, AN_UINT2}, {37, AN_UINT1}, {38, AN_UINT6},  {39, AN_UINT3},
};

static const char *unsupported_dtype(uint64_t code) {
    if (code == 12) return "fp64";
    if (code == 24) return "int64";
    return code == 40 || code == 41 ? "fp8" : NULL;
}

static an_code decode_dtype(uint64_t code, an_dtype *out, an_error *error) {
    for (size_t i = 0; i < AN_COUNT(DTYPES); i++) {
        if (DTYPES[i].code != code) continue;
        *out = DTYPES[i].dtype;
        return ANNEAL_OK;
    }
    const char *name = unsupported_dtype(code);
    if (name) return an_fail(error, ANNEAL_UNSUPPORTED, "the element type %s is not supported", name);
    return an_fail(error, ANNEAL_INVALID, "%" PRIu64 " is not the code of an element type", code);
}

static an_code decode_dim(an_proto dim, int64_t *out, an_error *error) {
    an_proto constant = an_proto_get(dim, DIM_CONSTANT);
    if (an_proto_integer(an_proto_get(dim, DIM_UNKNOWN), UNKNOWN_VARIADIC))
        return an_fail(error, ANNEAL_UNSUPPORTED, "a tensor of unknown rank is not supported");
    uint64_t size = an_proto_integer(constant, CONSTANT_SIZE);
    if (size > INT64_MAX) return an_fail(error, ANNEAL_LIMIT, "the size %" PRIu64 " is too large", size);
    *out = constant.at ? (int64_t)size : AN_UNKNOWN;
    return ANNEAL_OK;
}

static an_code decode_tensor_type(an_proto tensor, an_type *out, an_error *error) {
    AN_TRY(decode_dtype(an_proto_integer(tensor, TENSOR_DTYPE), &out->dtype, error));
    int64_t rank = (int64_t)an_proto_integer(tensor, TENSOR_RANK);
    size_t count = an_proto_count(tensor, TENSOR_DIMS);
    if (rank < 0) return an_fail(error, ANNEAL_UNSUPPORTED, "a tensor of unknown rank is not supported");
    if ((uint64_t)rank != count)
        return an_fail(error, ANNEAL_INVALID, "a tensor of rank %" PRId64 " lists %zu sizes", rank, count);
    if (rank > AN_MAX_RANK)
        return an_fail(error, ANNEAL_LIMIT, "the rank is %" PRId64 ", expected at most %d", rank, AN_MAX_RANK);
    for (an_proto dim; an_proto_each(&tensor, TENSOR_DIMS, &dim); out->rank++)
        AN_TRY(decode_dim(dim, &out->dims[out->rank], error));
    if (!an_type_fits(out)) return an_fail(error, ANNEAL_LIMIT, "%s is too large", an_type_format(out).text);
    return ANNEAL_OK;
}

static const char *unsupported_kind(an_proto type) {
    if (an_proto_get(type, TYPE_LIST).at) return "list";
    if (an_proto_get(type, TYPE_TUPLE).at) return "tuple";
    return an_proto_get(type, TYPE_DICT).at ? "dictionary" : NULL;
}

an_code an_decode_type(an_mil_decoder *decoder, an_proto message, an_type *out) {
    an_proto state = an_proto_get(message, TYPE_STATE);
    *out = (an_type){.state = state.at != NULL};
    if (out->state) message = an_proto_get(state, STATE_TYPE);
    an_proto tensor = an_proto_get(message, TYPE_TENSOR);
    if (tensor.at) return decode_tensor_type(tensor, out, decoder->error);
    const char *kind = unsupported_kind(message);
    if (kind) return an_fail(decoder->error, ANNEAL_UNSUPPORTED, "a %s is not supported, only tensors", kind);
    return an_fail(decoder->error, ANNEAL_INVALID, "the tensor type is missing");
}

static an_code miscounted(an_mil_decoder *decoder, const an_type *type, size_t expected, size_t found,
                          const char *what) {
    return an_fail(decoder->error, ANNEAL_INVALID, "%s takes %zu %s, but the constant has %zu",
                   an_type_format(type).text, expected, what, found);
}

static an_code decode_string(an_mil_decoder *decoder, an_proto tensor, const an_type *type, an_data *data) {
    if (type->rank) return an_fail(decoder->error, ANNEAL_UNSUPPORTED, "a tensor of strings is not supported");
    an_proto strings = an_proto_get(tensor, STRINGS);
    size_t count = an_proto_count(strings, ELEMENTS);
    if (count != 1) return miscounted(decoder, type, 1, count, "element");
    const char *text;
    AN_TRY(an_decode_text(decoder, an_proto_get(strings, ELEMENTS), &text));
    data->bytes = text;
    return ANNEAL_OK;
}

static an_code decode_bytes(an_mil_decoder *decoder, an_proto bytes, const an_type *type, an_data *data) {
    size_t size = an_proto_length(bytes);
    if (size != an_type_bytes(type)) return miscounted(decoder, type, an_type_bytes(type), size, "bytes");
    data->bytes = an_arena_copy(&decoder->program->arena, bytes.at, size);
    return data->bytes ? ANNEAL_OK : an_no_memory(decoder->error);
}

/* The field that lists elements of this type one by one; 0 if they come only as bytes. */
static uint32_t number_field(an_dtype dtype) {
    if (dtype == AN_FP32) return FLOATS;
    if (dtype == AN_BOOL) return BOOLS;
    if (dtype == AN_UINT64) return LONG_INTS;
    return an_dtype_is_integer(dtype) ? INTS : 0;
}

static an_code store(an_dtype dtype, uint8_t *bytes, size_t i, uint64_t bits, an_error *error) {
    if (dtype == AN_FP32 || dtype == AN_UINT64) {
        size_t size = an_dtype_bits(dtype) / 8;
        memcpy(bytes + i * size, &bits, size);
        return ANNEAL_OK;
    }
    double number = (double)(int64_t)bits;
    an_element_set(dtype, bytes, i, number);
    if (an_element_get(dtype, bytes, i) == number) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%" PRId64 " does not fit %s", (int64_t)bits, an_dtype_name(dtype));
}

static an_code decode_numbers(an_mil_decoder *decoder, an_proto tensor, const an_type *type, an_data *data) {
    uint32_t field = number_field(type->dtype);
    an_proto_numbers numbers = {.message = an_proto_get(tensor, field),
                                .number = ELEMENTS,
                                .wire = field == FLOATS ? AN_PROTO_32 : AN_PROTO_VARINT};
    /* Counted first, so that a small file cannot ask for much memory. */
    size_t count = 0, expected = (size_t)an_type_elements(type, 0);
    uint64_t bits;
    for (an_proto_numbers ahead = numbers; an_proto_next_number(&ahead, &bits);) count++;
    if (count != expected) return miscounted(decoder, type, expected, count, "elements");
    uint8_t *bytes;
    AN_TRY(an_decode_alloc(decoder, an_type_bytes(type), 1, &bytes));
    for (size_t i = 0; an_proto_next_number(&numbers, &bits); i++)
        AN_TRY(store(type->dtype, bytes, i, bits, decoder->error));
    data->bytes = bytes;
    return ANNEAL_OK;
}

an_code an_decode_constant(an_mil_decoder *decoder, an_proto message, an_type *type, an_data *data) {
    *data = (an_data){0};
    AN_TRY(an_decode_type(decoder, an_proto_get(message, VALUE_TYPE), type));
    if (type->state || an_type_elements(type, 0) < 0)
        return an_fail(decoder->error, ANNEAL_INVALID, "a constant cannot be %s", an_type_format(type).text);
    an_proto blob = an_proto_get(message, VALUE_BLOB);
    an_proto tensor = an_proto_get(an_proto_get(message, VALUE_IMMEDIATE), IMMEDIATE_TENSOR);
    if (type->dtype == AN_STRING) return decode_string(decoder, tensor, type, data);
    if (blob.at) {
        data->blob.record = an_proto_integer(blob, BLOB_OFFSET);
        return an_decode_text(decoder, an_proto_get(blob, BLOB_PATH), &data->blob.path);
    }
    an_proto bytes = an_proto_get(tensor, BYTES);
    if (type->dtype != AN_BOOL && (bytes.at || !number_field(type->dtype)))
        return decode_bytes(decoder, an_proto_get(bytes, ELEMENTS), type, data);
    return decode_numbers(decoder, tensor, type, data);
}
