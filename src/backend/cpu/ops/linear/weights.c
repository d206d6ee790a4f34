#include "backend/cpu/ops/linear/weights.h"

#include "backend/cpu/ops/core/convert.h"
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/linear/codes.h"
#include "backend/cpu/weights/matrix.h"

/* A panel's product cannot be stopped, so a deeper matrix is left to the batched GEMM, which cuts it along k. */
enum { MOST_INPUTS = 1 << 16 };

/* Both sizes are padded to multiples of 32. Where that would add much work, the batched GEMM is faster. */
static bool padding_is_within(const an_type *type, double share) {
    size_t rows = (size_t)type->dims[0];
    size_t columns = (size_t)type->dims[1];
    double padded = (double)an_round_up(rows, AN_PANEL) * (double)an_round_up(columns, AN_UNIT);
    return padded <= (1 + share) * (double)rows * (double)columns;
}

/* The integer kernels hold an activation in about 16 bits, and do not round a weight to its declared type. Both errors
 * are within those of a 16-bit float, and far beyond those of fp32. */
static bool may_keep_codes(const an_cpu_node *node, const an_cell *weight) {
    return an_op_is(weight->value->op->kind, AN_CONSTEXPR) && an_dtype_bits(weight->declared.dtype) == 16 &&
           an_dtype_bits(node->results->declared.dtype) == 16 && padding_is_within(&weight->declared, 1);
}

/* For one or two rows the batched GEMM takes up to a third less time on floats, because its kernel reads several panels
 * at once. A product whose rows vary, such as a text decoder's, mostly has that few. */
static bool floats_suit_panels(const an_cpu_node *node, const an_cell *weight, int k_axis) {
    int64_t outputs = an_type_elements(&node->results->declared, 0);
    bool few_rows = outputs < 0 || outputs <= 2 * weight->declared.dims[!k_axis];
    return !few_rows && padding_is_within(&weight->declared, 0.125);
}

/* Gives a row of floats for each output, in 16 bits if that changes no value. */
static an_code describe_floats(an_cpu_context *ctx, const an_cell *weight, int k_axis, an_matrix *matrix,
                               an_pack_source *source) {
    const an_type *type = &weight->declared;
    *source = (an_pack_source){.name = weight->value->name, .dtype = type->dtype};
    if (k_axis == 1 && type->dtype != AN_FP32 && an_value_data(weight->value)) {
        source->elements = *an_value_data(weight->value);
    } else {
        an_view elements;
        AN_TRY(an_cell_read_constant(ctx, weight, false, &elements));
        const float *rows = an_copy_laid_out(ctx, &elements, (int[]){!k_axis, k_axis});
        if (!rows) return ANNEAL_NO_MEMORY;
        size_t count = an_view_count(&elements);
        if (type->dtype == AN_FP32 && an_convert_fits_half(ctx, rows, count)) source->dtype = AN_FP16;
        source->elements.bytes = rows;
        if (source->dtype != AN_FP32) {
            void *narrow = an_context_scratch_bytes(ctx, count * sizeof(uint16_t));
            if (!narrow) return ANNEAL_NO_MEMORY;
            an_convert_narrow(ctx, narrow, source->dtype, rows, count);
            source->elements.bytes = narrow;
        }
    }
    an_weight_format format = {.encoding = an_float_encoding(source->dtype)};
    an_matrix_describe_as(matrix, (size_t)type->dims[!k_axis], (size_t)type->dims[k_axis], format);
    return ANNEAL_OK;
}

static an_code pack(an_cpu_context *ctx, an_matrix *matrix, const an_pack_source *source) {
    matrix->data = an_heap_keep(&ctx->heap, an_matrix_bytes(matrix), ctx->error);
    if (!matrix->data) return ANNEAL_NO_MEMORY;
    an_packer packer = {.matrix = matrix, .source = source, .kernels = ctx->kernels->pack};
    packer.scratch = an_context_scratch_bytes(ctx, an_pack_scratch_bytes(matrix));
    if (!packer.scratch) return ANNEAL_NO_MEMORY;
    for (size_t panel = 0; panel < matrix->panels; panel++) {
        if (an_stops_after(ctx->pace, matrix->k * AN_PANEL)) return ANNEAL_CANCELLED;
        AN_TRY(an_pack_panel(&packer, panel, ctx->error));
    }
    return an_pack_check_source(source, ctx->error);
}

an_code an_linear_pack(an_cpu_context *ctx, an_cpu_node *node, an_cell *weight, int k_axis, const an_matrix **out) {
    *out = NULL;
    const an_type *type = &weight->declared;
    if (!an_value_is_constant(weight->value) || !an_cell_is_float(weight) || type->rank != 2) return ANNEAL_OK;
    if (an_type_is_empty(type) || type->dims[k_axis] > MOST_INPUTS) return ANNEAL_OK;
    /* An earlier node's copy serves, and saves a second one. */
    if (an_cell_is_packed(weight, (an_cell_packing){AN_PACKED_FACTOR, k_axis})) return ANNEAL_OK;
    an_cell_packing packing = {may_keep_codes(node, weight) ? AN_PACKED_CODES : AN_PACKED_MATRIX, k_axis};
    if (!an_cell_is_packed(weight, packing)) {
        an_matrix matrix;
        an_pack_source source;
        bool keeps_codes = false;
        if (packing.form == AN_PACKED_CODES)
            AN_TRY(an_codes_describe(ctx, weight->value, k_axis, &matrix, &source, &keeps_codes));
        if (!keeps_codes && !floats_suit_panels(node, weight, k_axis)) return ANNEAL_OK;
        if (!keeps_codes) AN_TRY(describe_floats(ctx, weight, k_axis, &matrix, &source));
        AN_TRY(pack(ctx, &matrix, &source));
        an_matrix *kept = an_context_alloc(ctx, 1, sizeof *kept);
        if (!kept) return ANNEAL_NO_MEMORY;
        *kept = matrix;
        weight->packed = kept;
        weight->packing = packing;
    }
    an_cpu_node_take_constant(node, weight);
    *out = weight->packed;
    return ANNEAL_OK;
}
