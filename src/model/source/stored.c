#include "model/source/stored.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/assert.h"

typedef struct {
    char text[16 + 22 * AN_MAX_RANK];
} shape_text;

static shape_text format_shape(const uint64_t *dims, size_t rank) {
    shape_text out = {"["};
    size_t at = 1;
    for (size_t i = 0; i < an_min(rank, AN_MAX_RANK); i++)
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s%" PRIu64, i ? ", " : "", dims[i]);
    (void)snprintf(out.text + at, sizeof out.text - at, "%s]", rank > AN_MAX_RANK ? ", ..." : "");
    return out;
}

void an_stored_mark_used(const an_shards *shards, an_source_reader *reader, const an_safetensor *tensor) {
    if (tensor) reader->used[tensor - shards->tensors.items] = true;
}

const an_safetensor *an_stored_take(const an_shards *shards, an_source_reader *reader, const char *name,
                                    const an_type *shape) {
    const an_safetensor *tensor = an_shards_find(shards, name);
    an_stored_mark_used(shards, reader, tensor);
    uint64_t dims[AN_MAX_RANK] = {0};
    size_t rank = (size_t)shape->rank;
    for (size_t i = 0; i < rank; i++) dims[i] = (uint64_t)shape->dims[i];
    if (tensor && an_safetensor_has_shape(tensor, dims, rank)) return tensor;
    shape_text expected = format_shape(dims, rank);
    if (tensor) {
        shape_text found = format_shape(tensor->dims, tensor->rank);
        an_problems_add(reader->problems, ANNEAL_INVALID, tensor->file_name,
                        "%s has shape %s, expected %s from config.json", tensor->name, found.text, expected.text);
    } else if (shards->complete) {
        an_problems_add(reader->problems, ANNEAL_INVALID, shards->name, "%s is missing, expected a tensor of shape %s",
                        name, expected.text);
    }
    return NULL;
}

const an_safetensor *an_stored_take_floats(const an_shards *shards, an_source_reader *reader, const char *name,
                                           an_type *type) {
    static const char *const spellings[] = {[AN_FP32] = "F32", [AN_FP16] = "F16", [AN_BF16] = "BF16"};
    const an_safetensor *tensor = an_stored_take(shards, reader, name, type);
    if (!tensor) return NULL;
    for (size_t i = 0; i < AN_COUNT(spellings); i++) {
        if (strcmp(tensor->dtype, spellings[i]) != 0) continue;
        type->dtype = (an_dtype)i;
        return tensor;
    }
    an_problems_add(reader->problems, ANNEAL_UNSUPPORTED, tensor->file_name,
                    "%s has type %s, expected BF16, F16 or F32", tensor->name, tensor->dtype);
    return NULL;
}

an_value *an_stored_constant(an_builder *builder, const an_safetensor *tensor, an_type type,
                             const an_tensor_request *request, size_t part) {
    an_data data = {.file = tensor->file, .offset = tensor->offset};
    if (!request->part_rows) return an_const(builder, tensor->name, type, data);

    /* Rows lie one after another, so a part is a shorter range of the same file. */
    int64_t rows = request->shape.dims[0];
    AN_ASSERT(part < request->part_count && rows > 0 && type.dims[0] % rows == 0);
    uint64_t row_bytes = tensor->bytes / (uint64_t)rows;
    for (size_t i = 0; i < part; i++) data.offset += (uint64_t)request->part_rows[i] * row_bytes;
    type.dims[0] = type.dims[0] / rows * request->part_rows[part];
    char name[AN_TENSOR_NAME_SIZE + 32];
    (void)snprintf(name, sizeof name, "%s.part%zu", tensor->name, part);
    return an_const(builder, name, type, data);
}
