#include "backend/cpu/ops/linear/codes.h"

#include "backend/cpu/weights/matrix.h"
#include "ir/geometry.h"

/* A number for each block of the matrix. */
typedef struct {
    const an_value *value; /* NULL stands for zeros */
    size_t blocks[2];      /* along each axis of the weight */
    const void *elements;
} block_table;

typedef struct {
    const an_value *codes;
    block_table scale, offset, bias;
    int k_axis;
    size_t outputs, inputs;
} quantized;

static block_table blockwise(const an_op *op, const char *name) {
    const an_value *value = an_op_arg(op, name);
    if (!value) return (block_table){.blocks = {1, 1}};
    return (block_table){.value = value, .blocks = {(size_t)value->type.dims[0], (size_t)value->type.dims[1]}};
}

/* A scalar, or a vector along the operation's axis. */
static block_table per_axis(const an_op *op, const char *name) {
    block_table table = {.value = an_op_arg(op, name), .blocks = {1, 1}};
    int axis;
    if (an_axis_of(op, "axis", 0, 2, &axis, NULL) == ANNEAL_OK)
        table.blocks[axis] = (size_t)an_type_elements(&table.value->type, 0);
    return table;
}

static bool find_operands(const an_op *op, quantized *q) {
    q->bias = blockwise(op, "bias");
    q->offset = blockwise(op, "offset");
    if (op->kind == AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE) {
        q->codes = an_op_arg(op, "quantized_data");
        q->scale = per_axis(op, "scale");
        q->offset = per_axis(op, "zero_point");
    } else if (op->kind == AN_OP_CONSTEXPR_BLOCKWISE_SHIFT_SCALE || op->kind == AN_OP_SCALE_BIAS) {
        q->codes = an_op_arg(op, "data");
        q->scale = blockwise(op, "scale");
    } else {
        return false;
    }
    return an_dtype_is_integer(q->codes->type.dtype) && an_dtype_bits(q->codes->type.dtype) >= 2;
}

static an_code expand(an_cpu_context *ctx, const an_value *value, const void **out) {
    *out = NULL;
    if (!value) return ANNEAL_OK;
    void *elements = an_context_scratch_bytes(ctx, an_type_bytes(&value->type));
    if (!elements) return ANNEAL_NO_MEMORY;
    *out = elements;
    return an_value_expand(value, an_context_bounds(ctx), elements, ctx->error);
}

static double look_up(const quantized *q, const block_table *table, size_t n, size_t k) {
    if (!table->value) return 0;
    size_t at[2];
    at[q->k_axis] = k / (q->inputs / table->blocks[q->k_axis]);
    at[!q->k_axis] = n / (q->outputs / table->blocks[!q->k_axis]);
    return an_element_get(table->value->type.dtype, table->elements, at[0] * table->blocks[1] + at[1]);
}

/* weight = scale * code + bias, where the code has no sign. */
typedef struct {
    double scale, bias;
} line;

static size_t code_bits(const quantized *q) { return an_dtype_bits(q->codes->type.dtype); }
static double middle_code(const quantized *q) { return (double)(1U << (code_bits(q) - 1)); }

static line line_at(const quantized *q, size_t n, size_t k) {
    double scale = look_up(q, &q->scale, n, k);
    double offset = look_up(q, &q->offset, n, k) + (an_dtype_is_signed(q->codes->type.dtype) ? middle_code(q) : 0);
    return (line){scale, look_up(q, &q->bias, n, k) - scale * offset};
}

/* The inputs that share one scale and bias. */
static size_t block_length(const quantized *q) {
    return q->inputs / an_max(q->scale.blocks[q->k_axis], q->offset.blocks[q->k_axis]);
}

static double rounded(an_dtype dtype, double number) {
    uint32_t bits = 0;
    an_element_set(dtype, &bits, 0, number);
    return an_element_get(dtype, &bits, 0);
}

/* Finds whether biases are needed, and a type that holds them exactly. False if there is none, or if a weight could
 * overflow its declared type, which the integer kernels would not show. */
static bool choose_scales(an_pace pace, const quantized *q, bool *affine, an_dtype *scale_type) {
    an_dtype declared = q->scale.value->type.dtype;
    double top_code = 2 * middle_code(q) - 1;
    bool biases_are_declared = true;
    *affine = false;
    for (size_t n = 0; n < q->outputs; n++)
        for (size_t k = 0; k < q->inputs; k += block_length(q)) {
            if (an_stops_after(pace, AN_UNIT)) return false;
            line w = line_at(q, n, k);
            double largest = fmax(fabs(w.bias), fabs(w.scale * top_code + w.bias));
            if (!isfinite(w.scale) || !isfinite(rounded(declared, largest)) || (float)w.bias != w.bias) return false;
            if (w.bias != -w.scale * middle_code(q)) *affine = true;
            if (rounded(declared, w.bias) != w.bias) biases_are_declared = false;
        }
    *scale_type = *affine && !biases_are_declared ? AN_FP32 : declared;
    return true;
}

/* Takes the group that makes the matrix smallest, since a long one has fewer scales but may need more padding. */
static void choose_group(const quantized *q, an_weight_format format, an_matrix *matrix) {
    size_t block = block_length(q);
    size_t least_bytes = SIZE_MAX;
    for (format.group = AN_UNIT; format.group <= AN_X_BYTES; format.group *= 2) {
        if (block < q->inputs && block % format.group) break;
        format.x_group = an_min(format.group, AN_ROTATED);
        an_matrix candidate;
        an_matrix_describe_as(&candidate, q->outputs, q->inputs, format);
        if (an_matrix_bytes(&candidate) >= least_bytes) continue;
        least_bytes = an_matrix_bytes(&candidate);
        *matrix = candidate;
    }
}

static an_code list_scales(an_cpu_context *ctx, const quantized *q, const an_matrix *matrix, an_dtype type,
                           an_pack_source *source) {
    size_t groups = matrix->k / matrix->format.group;
    size_t count = q->outputs * groups;
    size_t size = count * an_dtype_bits(type) / 8;
    void *scales = an_context_scratch_bytes(ctx, size);
    void *biases = an_context_scratch_bytes(ctx, matrix->format.affine ? size : 0);
    if (!scales || !biases) return ANNEAL_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        if (an_stops_after(ctx->pace, AN_UNIT)) return ANNEAL_CANCELLED;
        line w = line_at(q, i / groups, i % groups * matrix->format.group);
        an_element_set(type, scales, i, w.scale);
        if (matrix->format.affine) an_element_set(type, biases, i, w.bias);
    }
    source->scales.bytes = scales;
    source->biases.bytes = biases;
    return ANNEAL_OK;
}

/* Codes that already lie as rows of whole bytes are read from where they are, a panel at a time. */
static an_code list_codes(an_cpu_context *ctx, const quantized *q, an_pack_source *source) {
    an_dtype dtype = q->codes->type.dtype;
    bool in_rows = q->k_axis == 1 && q->inputs * code_bits(q) % 8 == 0;
    if (in_rows && an_value_data(q->codes)) {
        source->elements = *an_value_data(q->codes);
        return ANNEAL_OK;
    }
    AN_TRY(expand(ctx, q->codes, &source->elements.bytes));
    if (in_rows) return ANNEAL_OK;
    size_t row_bytes = an_ceil_div(q->inputs * code_bits(q), 8);
    uint8_t *rows = an_context_scratch_bytes(ctx, q->outputs * row_bytes);
    if (!rows) return ANNEAL_NO_MEMORY;
    for (size_t n = 0; n < q->outputs; n++) {
        if (an_stops_after(ctx->pace, q->inputs)) return ANNEAL_CANCELLED;
        uint8_t *row = rows + n * row_bytes;
        memset(row, 0, row_bytes);
        for (size_t k = 0; k < q->inputs; k++) {
            size_t at = q->k_axis == 1 ? n * q->inputs + k : k * q->outputs + n;
            an_element_set(dtype, row, k, an_element_get(dtype, source->elements.bytes, at));
        }
    }
    source->elements.bytes = rows;
    return ANNEAL_OK;
}

an_code an_codes_describe(an_cpu_context *ctx, const an_value *weight, int k_axis, an_matrix *matrix,
                          an_pack_source *source, bool *fits) {
    *fits = false;
    quantized q = {
        .k_axis = k_axis, .outputs = (size_t)weight->type.dims[!k_axis], .inputs = (size_t)weight->type.dims[k_axis]};
    if (!find_operands(weight->op, &q)) return ANNEAL_OK;
    if (block_length(&q) < q.inputs && block_length(&q) % AN_UNIT) return ANNEAL_OK;
    AN_TRY(expand(ctx, q.scale.value, &q.scale.elements));
    AN_TRY(expand(ctx, q.offset.value, &q.offset.elements));
    AN_TRY(expand(ctx, q.bias.value, &q.bias.elements));
    an_weight_format format = {.encoding = an_integer_encoding(code_bits(&q)), .split = true};
    an_dtype scale_type;
    if (!choose_scales(ctx->pace, &q, &format.affine, &scale_type))
        return an_watch_result(ctx->pace.watch, ANNEAL_OK, ctx->error);
    format.scale_type = an_float_encoding(scale_type);
    choose_group(&q, format, matrix);
    *source = (an_pack_source){.name = weight->name, .dtype = q.codes->type.dtype};
    AN_TRY(list_scales(ctx, &q, matrix, scale_type, source));
    AN_TRY(list_codes(ctx, &q, source));
    *fits = true;
    return ANNEAL_OK;
}
