/* matrix.c: which format each matrix gets. */
#include "backend/cpu/weights/matrix.h"

#include <stdlib.h>

enum { SAMPLES = 32, SAMPLE_LENGTH = 256 };

/* Each patch costs a mispredicted branch; past this share they cost more than 12 bits save. */
static const double MOST_PATCHES = 0.004;

an_encoding an_float_encoding(an_dtype dtype) {
    if (dtype == AN_BF16) return AN_W_BF16;
    return dtype == AN_FP16 ? AN_W_F16 : AN_W_F32;
}

static size_t stored_group(const an_op *op) {
    return (size_t)(an_op_arg(op, "data")->type.dims[1] / an_op_arg(op, "scale")->type.dims[1]);
}

bool an_matrix_supported(const an_value *value, an_error *why_not) {
    const an_op *quantized = an_value_from(value, AN_OP_SCALE_BIAS);
    bool constant = quantized || (an_value_data(value) && an_dtype_is_float(value->type.dtype));
    for (size_t i = 0; quantized && i < quantized->arg_count; i++)
        if (!an_value_data(quantized->args[i].value)) constant = false;
    if (!constant || value->type.rank != 2)
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s is not a constant matrix of floats", value->name);
    else if (value->type.dims[0] < 1 || value->type.dims[1] < 1 || value->type.dims[1] > AN_MAX_K)
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s is empty or wider than %d", value->name, AN_MAX_K);
    else if (quantized && (stored_group(quantized) % AN_UNIT || AN_X_BYTES % stored_group(quantized)))
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s has groups of %zu, expected 32, 64, 128, 256 or 512", value->name,
                     stored_group(quantized));
    else
        return true;
    return false;
}

static void set_format(an_matrix *matrix, an_format format) {
    matrix->format = format;
    matrix->k = an_round_up(matrix->inputs, an_is_integer(format.encoding) ? format.group : AN_UNIT);
    matrix->panels = an_ceil_div(matrix->outputs, AN_PANEL);
    /* Room for one patch in a thousand weights. */
    matrix->header = format.encoding == AN_W_BF12 ? an_round_up(matrix->k / 8, 64) : 0;
    matrix->stride = matrix->header + an_panel_bytes(&format, matrix->k);
}

static an_format stored_format(const an_op *op) {
    size_t bits = an_dtype_bits(an_op_arg(op, "data")->type.dtype);
    return (an_format){.encoding = bits == 8 ? AN_W_Q8 : (an_encoding)(AN_W_Q2 + bits - 2),
                       .scale_type = an_float_encoding(an_op_arg(op, "scale")->type.dtype),
                       .group = stored_group(op),
                       .x_group = an_min(stored_group(op), AN_ROTATED),
                       .affine = true,
                       .split = true};
}

static an_format rotated_format(an_encoding encoding) {
    return (an_format){
        .encoding = encoding, .scale_type = AN_W_BF16, .group = AN_ROTATED, .x_group = AN_ROTATED, .rotated = true};
}

/* A sample only decides how small the matrix gets: patches keep it exact whatever the rest holds. */
static an_code try_12_bits(const an_matrix *matrix, an_format *format, an_error *error) {
    uint16_t sample[SAMPLES][SAMPLE_LENGTH];
    size_t total = matrix->outputs * matrix->inputs, outside;
    if (total < sizeof sample / 2) return ANNEAL_OK;
    for (size_t i = 0; i < SAMPLES; i++) {
        size_t start = (total - SAMPLE_LENGTH) / (SAMPLES - 1) * i;
        AN_TRY(an_data_read(an_value_data(matrix->source), 2 * start, sample[i], sizeof sample[i], error));
    }
    uint8_t base = an_choose_base((const uint16_t *)sample, sizeof sample / 2, &outside);
    if ((double)outside <= MOST_PATCHES * SAMPLES * SAMPLE_LENGTH)
        *format = (an_format){.encoding = AN_W_BF12, .base = base};
    return ANNEAL_OK;
}

an_code an_matrix_describe(an_matrix *matrix, const an_value *source, anneal_weights weights, an_encoding narrowest,
                           an_error *error) {
    *matrix =
        (an_matrix){.source = source, .outputs = (size_t)source->type.dims[0], .inputs = (size_t)source->type.dims[1]};
    an_format format = {.encoding = an_float_encoding(source->type.dtype)};
    if (an_value_from(source, AN_OP_SCALE_BIAS))
        format = stored_format(source->op);
    else if (weights == ANNEAL_WEIGHTS_INT8)
        format = rotated_format(AN_W_Q8);
    else if (weights == ANNEAL_WEIGHTS_INT4)
        format = rotated_format(narrowest);
    else if (format.encoding == AN_W_BF16)
        AN_TRY(try_12_bits(matrix, &format, error));
    set_format(matrix, format);
    return ANNEAL_OK;
}

void an_matrix_describe_scan(an_matrix *scan, const an_matrix *exact) {
    *scan = (an_matrix){.outputs = exact->outputs, .inputs = exact->inputs};
    set_format(scan, rotated_format(AN_W_Q6));
}

size_t an_matrix_spill_allowance(const an_matrix *matrix) {
    if (matrix->format.encoding != AN_W_BF12) return 0;
    return (size_t)(MOST_PATCHES * (double)(matrix->outputs * matrix->inputs)) * sizeof(an_patch);
}

static an_encoding input_kind(an_encoding encoding) {
    if (an_is_integer(encoding)) return AN_W_Q8;
    return encoding == AN_W_BF12 ? AN_W_BF16 : encoding;
}

bool an_matrix_same_input(const an_matrix *a, const an_matrix *b) {
    const an_format *x = &a->format, *y = &b->format;
    return a->k == b->k && input_kind(x->encoding) == input_kind(y->encoding) && x->x_group == y->x_group &&
           x->rotated == y->rotated && x->split == y->split;
}

void an_matrix_release(an_matrix *matrix) {
    if (!matrix->header || !matrix->data) return;
    for (size_t panel = 0; panel < matrix->panels; panel++) free(an_panel_start(matrix, panel)->spilled);
}
