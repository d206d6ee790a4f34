#include "backend/cpu/weights/matrix.h"

#include <stdlib.h>

#include "backend/cpu/weights/pack.h"

enum { SAMPLES = 32, SAMPLE_LENGTH = 256 };

/* Each patch costs a mispredicted branch; past this share they cost more than 12 bits save. */
static const double MOST_PATCHES = 0.004;

/* ---- Formats ---- */

static size_t stored_group(const an_op *op) {
    return (size_t)(an_op_arg(op, "data")->type.dims[1] / an_op_arg(op, "scale")->type.dims[1]);
}

static bool is_constant_matrix(const an_value *value) {
    if (value->type.rank != 2) return false;
    const an_op *quantized = an_value_from(value, AN_OP_SCALE_BIAS);
    if (!quantized) return an_value_data(value) && an_dtype_is_float(value->type.dtype);
    for (size_t i = 0; i < quantized->arg_count; i++)
        if (!an_value_data(quantized->args[i].value)) return false;
    return true;
}

bool an_matrix_supported(const an_value *value, an_error *why_not) {
    const an_op *quantized = an_value_from(value, AN_OP_SCALE_BIAS);
    if (!is_constant_matrix(value))
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s is not a constant matrix of floats", value->name);
    else if (value->type.dims[0] < 1 || value->type.dims[1] < 1 || value->type.dims[1] > AN_MAX_K)
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s is empty or wider than %d", value->name, AN_MAX_K);
    else if (quantized && (stored_group(quantized) % AN_UNIT || AN_X_BYTES % stored_group(quantized)))
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s has groups of %zu, expected 32, 64, 128, 256 or 512", value->name,
                     stored_group(quantized));
    else if (quantized && an_dtype_bits(an_op_arg(quantized, "data")->type.dtype) < 2)
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s has codes of one bit", value->name);
    else
        return true;
    return false;
}

static void set_format(an_matrix *matrix, an_weight_format format) {
    matrix->format = format;
    matrix->k = an_round_up(matrix->inputs, an_encoding_is_integer(format.encoding) ? format.group : AN_UNIT);
    matrix->panels = an_ceil_div(matrix->outputs, AN_PANEL);
    /* Room for one patch in a thousand weights. */
    matrix->header = format.encoding == AN_W_BF12 ? an_round_up(matrix->k / 8, 64) : 0;
    matrix->stride = matrix->header + an_panel_bytes(&format, matrix->k);
}

static an_weight_format stored_format(const an_op *op) {
    size_t bits = an_dtype_bits(an_op_arg(op, "data")->type.dtype);
    return (an_weight_format){.encoding = an_integer_encoding(bits),
                              .scale_type = an_float_encoding(an_op_arg(op, "scale")->type.dtype),
                              .group = stored_group(op),
                              .x_group = an_min(stored_group(op), AN_ROTATED),
                              .affine = true,
                              .split = true};
}

static an_weight_format rotated_format(an_encoding encoding) {
    return (an_weight_format){
        .encoding = encoding, .scale_type = AN_W_BF16, .group = AN_ROTATED, .x_group = AN_ROTATED, .rotated = true};
}

/* A sample only decides how small the matrix gets: patches keep it exact whatever the rest holds. */
static an_code try_12_bits(const an_matrix *matrix, an_weight_format *format, an_error *error) {
    uint16_t sample[SAMPLES][SAMPLE_LENGTH];
    size_t total = matrix->outputs * matrix->inputs;
    if (total < sizeof sample / 2) return ANNEAL_OK;
    for (size_t i = 0; i < SAMPLES; i++) {
        size_t start = (total - SAMPLE_LENGTH) / (SAMPLES - 1) * i;
        AN_TRY(an_data_read_unchecked(an_value_data(matrix->source), 2 * start, sample[i], sizeof sample[i], error));
    }
    size_t outside;
    uint8_t base = an_bf12_choose_base((const uint16_t *)sample, sizeof sample / 2, &outside);
    if ((double)outside <= MOST_PATCHES * SAMPLES * SAMPLE_LENGTH)
        *format = (an_weight_format){.encoding = AN_W_BF12, .base = base};
    return ANNEAL_OK;
}

an_code an_matrix_describe(an_matrix *matrix, const an_value *source, anneal_weights weights, an_encoding narrowest,
                           an_error *error) {
    *matrix =
        (an_matrix){.source = source, .outputs = (size_t)source->type.dims[0], .inputs = (size_t)source->type.dims[1]};
    an_weight_format format = {.encoding = an_float_encoding(source->type.dtype)};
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

void an_matrix_describe_as(an_matrix *matrix, size_t outputs, size_t inputs, an_weight_format format) {
    *matrix = (an_matrix){.outputs = outputs, .inputs = inputs};
    set_format(matrix, format);
}

void an_matrix_describe_scan(an_matrix *scan, const an_matrix *exact) {
    an_matrix_describe_as(scan, exact->outputs, exact->inputs, rotated_format(AN_W_Q6));
}

size_t an_matrix_spill_allowance(const an_matrix *matrix) {
    if (matrix->format.encoding != AN_W_BF12) return 0;
    return (size_t)(MOST_PATCHES * (double)(matrix->outputs * matrix->inputs)) * sizeof(an_patch);
}

static an_encoding input_kind(an_encoding encoding) {
    if (an_encoding_is_integer(encoding)) return AN_W_Q8;
    return encoding == AN_W_BF12 ? AN_W_BF16 : encoding;
}

bool an_matrix_same_input(const an_matrix *a, const an_matrix *b) {
    const an_weight_format *x = &a->format, *y = &b->format;
    return a->k == b->k && input_kind(x->encoding) == input_kind(y->encoding) && x->x_group == y->x_group &&
           x->rotated == y->rotated && x->split == y->split;
}

/* ---- Packing, a panel at a time on every thread ---- */

typedef struct {
    an_packer packer;
    an_error error;
} pack_thread;

/* A panel's patches, while they wait for their place in `spilled`. */
typedef struct {
    an_patch *patches;
    size_t count;
} spill;

typedef struct {
    pack_thread *threads;
    spill *spills; /* one for each panel */
} pack_job;

static void pack_task(void *context, size_t panel, int thread) {
    const pack_job *job = context;
    pack_thread *own = &job->threads[thread];
    if (own->error.code != ANNEAL_OK || an_pack_panel(&own->packer, panel, &own->error) != ANNEAL_OK) return;
    size_t count = own->packer.spill_count;
    if (!count) return;
    an_patch *copy = malloc(count * sizeof *copy);
    if (!copy) {
        (void)an_no_memory(&own->error);
        return;
    }
    memcpy(copy, own->packer.spill, count * sizeof *copy);
    job->spills[panel] = (spill){copy, count};
}

/* The lists go in the order of their panels, so the packed bytes do not depend on which thread came first. */
static an_code join_spills(an_matrix *matrix, const spill *spills, an_error *error) {
    size_t total = 0;
    for (size_t panel = 0; panel < matrix->panels; panel++) total += spills[panel].count;
    if (!total) return ANNEAL_OK;
    matrix->spilled = malloc(total * sizeof(an_patch));
    if (!matrix->spilled) return an_no_memory(error);
    matrix->spilled_bytes = total * sizeof(an_patch);
    size_t at = 0;
    for (size_t panel = 0; panel < matrix->panels; panel++) {
        if (!spills[panel].count) continue;
        memcpy(matrix->spilled + at, spills[panel].patches, spills[panel].count * sizeof(an_patch));
        an_panel_start(matrix, panel)->spilled_at = at + 1;
        at += spills[panel].count;
    }
    return ANNEAL_OK;
}

static an_pack_source source_of(const an_value *value) {
    const an_op *op = an_value_from(value, AN_OP_SCALE_BIAS);
    if (!op)
        return (an_pack_source){.name = value->name, .dtype = value->type.dtype, .elements = *an_value_data(value)};
    const an_value *codes = an_op_arg(op, "data");
    return (an_pack_source){.name = value->name,
                            .dtype = codes->type.dtype,
                            .elements = *an_value_data(codes),
                            .scales = *an_value_data(an_op_arg(op, "scale")),
                            .biases = *an_value_data(an_op_arg(op, "bias"))};
}

static an_code run_pack_job(pack_job *job, an_matrix *matrix, const an_kernels *kernels, uint8_t *scratch,
                            an_pool *pool, an_error *error) {
    size_t threads = (size_t)an_pool_size(pool);
    an_pack_source source = source_of(matrix->source);
    for (size_t i = 0; i < threads; i++)
        job->threads[i].packer = (an_packer){.matrix = matrix,
                                             .source = &source,
                                             .kernels = kernels->pack,
                                             .scratch = scratch + i * an_pack_scratch_bytes(matrix)};
    an_pool_run(pool, matrix->panels, pack_task, job);
    AN_TRY(an_pack_check_source(&source, error));
    for (const pack_thread *done = job->threads; done < job->threads + threads; done++) {
        if (done->error.code != ANNEAL_OK) return an_fail(error, done->error.code, "%s", done->error.message);
        if (done->packer.unbounded) matrix->bounds = NULL;
    }
    return join_spills(matrix, job->spills, error);
}

an_code an_matrix_pack(an_matrix *matrix, const an_kernels *kernels, an_pool *pool, an_error *error) {
    size_t threads = (size_t)an_pool_size(pool);
    size_t scratch_bytes = threads * an_pack_scratch_bytes(matrix);
    pack_job job = {.threads = calloc(threads, sizeof(pack_thread)), .spills = calloc(matrix->panels, sizeof(spill))};
    uint8_t *scratch = an_pages_alloc(scratch_bytes, false);
    an_code code = job.threads && job.spills && scratch ? run_pack_job(&job, matrix, kernels, scratch, pool, error)
                                                        : an_no_memory(error);
    an_pages_free(scratch, scratch_bytes);
    if (job.spills)
        for (size_t panel = 0; panel < matrix->panels; panel++) free(job.spills[panel].patches);
    free(job.spills);
    free(job.threads);
    matrix->source = NULL;
    return code;
}

void an_matrix_release(an_matrix *matrix) {
    free(matrix->spilled);
    matrix->spilled = NULL;
}
