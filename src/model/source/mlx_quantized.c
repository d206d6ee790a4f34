#include "model/source/mlx_quantized.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/assert.h"
#include "model/source/stored.h"

enum { WORD_BITS = 32, MAX_GROUP = 1 << 18 };

static const char WEIGHT[] = ".weight";

/* ---- Settings ---- */

typedef struct {
    int32_t bits, group;
} packing;

/* A setting that is left out takes MLX's default. The tensors' shapes then confirm it. */
static packing read_packing(const an_fields *fields) {
    packing out = {0};
    const json_t *mode = an_field(fields, "mode");
    if (mode && !an_json_is_text(mode, "affine")) {
        an_field_wrong(fields, ANNEAL_UNSUPPORTED, "mode", "\"affine\"");
        return out;
    }
    out.bits = an_field_int(fields, "bits", 1, 64, 4);
    out.group = an_field_int(fields, "group_size", 1, MAX_GROUP, 64);
    if (out.bits == 1 || out.bits == 7 || out.bits > 8)
        an_field_wrong(fields, ANNEAL_UNSUPPORTED, "bits", "2, 3, 4, 5, 6 or 8");
    if (out.group && out.group != 32 && out.group != 64 && out.group != 128)
        an_field_wrong(fields, ANNEAL_UNSUPPORTED, "group_size", "32, 64 or 128");
    return out;
}

bool an_mlx_quantized_check(const an_fields *config) {
    size_t errors = config->problems->errors;
    an_fields mlx = an_field_object(config, "quantization");
    an_fields general = an_field_object(config, "quantization_config");
    if (mlx.object)
        read_packing(&mlx);
    else if (an_field(&general, "quant_method"))
        an_field_wrong(&general, ANNEAL_UNSUPPORTED, "quant_method",
                       "none: the only quantised folders supported are MLX's");
    else
        read_packing(&general);
    return config->problems->errors == errors;
}

/* Gives false exactly when it added an error. */
static bool read_module_packing(const an_fields *config, const char *module, int64_t columns, packing *out) {
    an_problems *problems = config->problems;
    size_t errors = problems->errors;
    an_fields fields = an_field_object(config, "quantization");
    if (!fields.object) fields = an_field_object(config, "quantization_config");
    if (!fields.object)
        an_problems_add(problems, ANNEAL_INVALID, config->file,
                        "quantization is missing, expected because %s is quantised", module);
    if (json_is_object(an_field(&fields, module))) fields = an_field_object(&fields, module);
    *out = read_packing(&fields);
    if (problems->errors != errors) return false;
    if (out->group && columns % out->group == 0) return true;
    an_problems_add(problems, ANNEAL_INVALID, config->file,
                    "the group_size of %s is %d, expected a divisor of its %" PRId64 " columns", module, out->group,
                    columns);
    return false;
}

/* ---- Tensors ---- */

typedef struct {
    char text[AN_TENSOR_NAME_SIZE];
} tensor_name;

static bool is_weight(const char *name) {
    const char *suffix = strrchr(name, '.');
    return suffix && strcmp(suffix, WEIGHT) == 0;
}

/* MODULE.weight with another ending. */
static tensor_name with_suffix(const char *weight, const char *suffix) {
    AN_ASSERT(is_weight(weight));
    tensor_name out;
    (void)snprintf(out.text, sizeof out.text, "%.*s%s", (int)(strlen(weight) - strlen(WEIGHT)), weight, suffix);
    return out;
}

an_mlx_tensors an_mlx_quantized_find(const an_shards *shards, const char *name) {
    an_mlx_tensors out = {.weight = an_shards_find(shards, name)};
    if (!is_weight(name)) return out;
    out.scales = an_shards_find(shards, with_suffix(name, ".scales").text);
    out.biases = an_shards_find(shards, with_suffix(name, ".biases").text);
    return out;
}

static an_type with_columns(an_type shape, int64_t columns) {
    shape.dims[shape.rank - 1] = columns;
    return shape;
}

static const an_safetensor *take_codes(const an_shards *shards, an_source_reader *reader, const char *name,
                                       an_type words) {
    const an_safetensor *tensor = an_stored_take(shards, reader, name, &words);
    if (!tensor || strcmp(tensor->dtype, "U32") == 0) return tensor;
    an_problems_add(reader->problems, ANNEAL_INVALID, tensor->file_name,
                    "%s has type %s, expected U32 because it has scales", tensor->name, tensor->dtype);
    return NULL;
}

/* The IR quantises only matrices, so a stack of them is read as one tall matrix and then given its shape back. */
static an_value *restore_shape(an_builder *builder, an_value *matrix, const an_tensor_request *request, size_t part) {
    an_type shape = request->shape;
    if (shape.rank == 2) return matrix;
    if (request->part_rows) shape.dims[0] = request->part_rows[part];
    an_value *dims = an_ints(builder, shape.dims, (size_t)shape.rank);
    return AN_EMIT(builder, AN_OP_RESHAPE, {"x", matrix}, {"shape", dims});
}

void an_mlx_quantized_read(const an_shards *shards, const an_fields *config, an_source_reader *reader,
                           const an_tensor_request *request, an_value **parts) {
    static const an_dtype code_types[] = {
        [2] = AN_UINT2, [3] = AN_UINT3, [4] = AN_UINT4, [5] = AN_UINT5, [6] = AN_UINT6, [8] = AN_UINT8};
    const char *name = request->name;
    an_type shape = request->shape;
    int64_t columns = shape.dims[shape.rank - 1];
    packing packed;
    if (!read_module_packing(config, with_suffix(name, "").text, columns, &packed)) return;

    int64_t groups = columns / packed.group;
    an_type scale_type = with_columns(shape, groups), bias_type = scale_type;
    const an_safetensor *codes =
        take_codes(shards, reader, name, with_columns(shape, columns * packed.bits / WORD_BITS));
    const an_safetensor *scales = an_stored_take_floats(shards, reader, with_suffix(name, ".scales").text, &scale_type);
    const an_safetensor *biases = an_stored_take_floats(shards, reader, with_suffix(name, ".biases").text, &bias_type);
    if (!codes || !scales || !biases) return;
    if (scale_type.dtype != bias_type.dtype) {
        an_problems_add(reader->problems, ANNEAL_INVALID, biases->file_name,
                        "%s has type %s, expected %s like its scales", biases->name, biases->dtype, scales->dtype);
        return;
    }

    /* Each row fills whole words, so the rows together are the one stream of bits that the IR expects. */
    int64_t rows = an_type_elements(&shape, 0) / columns;
    an_type code_matrix = AN_TENSOR(code_types[packed.bits], rows, columns);
    an_type group_matrix = AN_TENSOR(scale_type.dtype, rows, groups);
    an_builder *builder = reader->builder;
    for (size_t i = 0; i < request->part_count; i++) {
        an_value *data = an_stored_constant(builder, codes, code_matrix, request, i);
        an_value *scale = an_stored_constant(builder, scales, group_matrix, request, i);
        an_value *bias = an_stored_constant(builder, biases, group_matrix, request, i);
        an_value *matrix = AN_EMIT(builder, AN_OP_SCALE_BIAS, {"data", data}, {"scale", scale}, {"bias", bias});
        parts[i] = restore_shape(builder, matrix, request, i);
    }
}
