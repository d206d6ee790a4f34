/* pack.c: from a file to panels, a panel at a time on every thread.
 *
 * Rows pass through a small buffer that stays in cache, so the packed copy is the only one that is ever resident. */
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/weights/matrix.h"

enum { NARROW_TRIES = 6 };

typedef struct {
    uint8_t *rows, *plain;
    an_patch *patches;
    an_error error;
    size_t spilled_bytes;
    bool unbounded;
} packer;

typedef struct {
    an_matrix *matrix;
    const an_pack_kernels *kernels;
    size_t k; /* padded for every format */
    packer *packers;
} pack_job;

/* One panel's rows of a constant, `stride` apart and padded with zeros. */
static an_code read_rows(const an_value *value, size_t panel, uint8_t *to, size_t stride, an_error *error) {
    size_t first = panel * AN_PANEL, rows = an_min(AN_PANEL, (size_t)value->type.dims[0] - first);
    size_t size = (size_t)value->type.dims[1] * an_dtype_bits(value->type.dtype) / 8;
    AN_TRY(an_data_read(an_value_data(value), first * size, to, rows * size, error));
    memset(to + rows * stride, 0, (AN_PANEL - rows) * stride);
    for (size_t row = rows; stride != size && row-- > 0;) {
        memmove(to + row * stride, to + row * size, size);
        memset(to + row * stride + size, 0, stride - size);
    }
    return ANNEAL_OK;
}

static an_code pack_scales(const an_matrix *matrix, const char *name, size_t panel, uint8_t *to, packer *own) {
    const an_format *format = &matrix->format;
    size_t size = an_scale_bytes(format) / AN_PANEL, groups = matrix->k / format->group;
    AN_TRY(read_rows(an_op_arg(matrix->source->op, name), panel, own->rows, groups * size, &own->error));
    for (size_t g = 0; g < groups; g++, to += an_panel_bytes(format, format->group))
        for (size_t n = 0; n < AN_PANEL; n++)
            for (size_t byte = 0; byte < size; byte++) to[n * size + byte] = own->rows[(n * groups + g) * size + byte];
    return ANNEAL_OK;
}

/* A matrix that is stored quantised keeps its codes, scales and biases. */
static an_code pack_stored(const pack_job *job, size_t panel, packer *own) {
    const an_matrix *matrix = job->matrix;
    size_t bits = an_encoding_bits(matrix->format.encoding);
    uint8_t *to = an_panel_weights(matrix, panel);
    AN_TRY(pack_scales(matrix, "scale", panel, to, own));
    AN_TRY(pack_scales(matrix, "bias", panel, to + an_scale_bytes(&matrix->format), own));
    AN_TRY(read_rows(an_op_arg(matrix->source->op, "data"), panel, own->plain, job->k * bits / 8, &own->error));
    an_spread_codes(own->rows, own->plain, bits, AN_PANEL * job->k);
    job->kernels->interleave(own->plain, own->rows, job->k, job->k / 4);
    for (size_t k = 0; k < matrix->k; k += AN_UNIT, to += 128 * bits) {
        if (k % matrix->format.group == 0) to += an_group_header(&matrix->format);
        job->kernels->pack_unit(to, own->plain + k * AN_PANEL, bits);
    }
    return ANNEAL_OK;
}

static an_code shrink(const pack_job *job, size_t panel, packer *own) {
    const an_matrix *matrix = job->matrix;
    size_t size = sizeof(an_patch) * job->kernels->shrink(an_panel_weights(matrix, panel), own->plain, matrix->k,
                                                          matrix->format.base, own->patches);
    an_panel_header *header = an_panel_start(matrix, panel);
    if (sizeof *header + size > matrix->header && !(header->spilled = malloc(size))) return an_no_memory(&own->error);
    if (header->spilled) own->spilled_bytes += size;
    memcpy(header->spilled ? header->spilled : header->patches, own->patches, size);
    return ANNEAL_OK;
}

static an_code quantize(const pack_job *job, size_t panel, an_encoding from, packer *own) {
    const an_matrix *matrix = job->matrix;
    float squares[2 * AN_PANEL];
    job->kernels->quantize(&matrix->format, an_panel_weights(matrix, panel), from, own->plain, NULL, matrix->k,
                           matrix->format.encoding == AN_W_Q8 ? 1 : NARROW_TRIES, squares);
    for (size_t n = 0; n < AN_PANEL; n++)
        if (!isfinite(squares[AN_PANEL + n]))
            return an_fail(&own->error, ANNEAL_INVALID,
                           "%s: row %zu cannot be quantised: a weight is huge or not finite", matrix->source->name,
                           panel * AN_PANEL + n);
    return ANNEAL_OK;
}

static void make_scan_copy(const pack_job *job, size_t panel, an_encoding from, packer *own) {
    const an_matrix *scan = job->matrix->scan;
    float *bounds = job->matrix->bounds + panel * 2 * AN_PANEL;
    job->kernels->quantize(&scan->format, an_panel_weights(scan, panel), from, own->plain, job->matrix->scan_gains,
                           scan->k, 1, bounds);
    for (size_t i = 0; i < (size_t)2 * AN_PANEL; i++) {
        bounds[i] = sqrtf(bounds[i]) + AN_LEAST_LENGTH;
        if (!(bounds[i] < AN_MOST_LENGTH)) own->unbounded = true;
    }
}

static an_code pack_floats(const pack_job *job, size_t panel, packer *own) {
    const an_matrix *matrix = job->matrix;
    an_encoding from = an_float_encoding(matrix->source->type.dtype);
    size_t stride = job->k * an_encoding_bits(from) / 8;
    AN_TRY(read_rows(matrix->source, panel, own->rows, stride, &own->error));
    job->kernels->interleave(own->plain, own->rows, stride, stride / 4);
    if (from == AN_W_F16) job->kernels->split_pairs(own->plain, job->k);
    if (matrix->scan) make_scan_copy(job, panel, from, own);
    if (an_is_integer(matrix->format.encoding)) return quantize(job, panel, from, own);
    if (matrix->format.encoding == AN_W_BF12) return shrink(job, panel, own);
    memcpy(an_panel_weights(matrix, panel), own->plain, matrix->stride);
    return ANNEAL_OK;
}

static void pack_task(void *context, size_t panel, int thread) {
    const pack_job *job = context;
    packer *own = &job->packers[thread];
    if (own->error.code != ANNEAL_OK) return;
    (void)(job->matrix->format.affine ? pack_stored(job, panel, own) : pack_floats(job, panel, own));
}

static an_code run_packers(pack_job *job, uint8_t *scratch, size_t part, an_pool *pool, an_error *error) {
    size_t threads = (size_t)an_pool_size(pool);
    for (size_t i = 0; i < threads; i++, scratch += 3 * part)
        job->packers[i] =
            (packer){.rows = scratch, .plain = scratch + part, .patches = (an_patch *)(scratch + 2 * part)};
    an_pool_run(pool, job->matrix->panels, pack_task, job);
    for (const packer *done = job->packers; done < job->packers + threads; done++) {
        if (done->error.code != ANNEAL_OK) return an_fail(error, done->error.code, "%s", done->error.message);
        job->matrix->spilled_bytes += done->spilled_bytes;
        if (done->unbounded) job->matrix->bounds = NULL;
    }
    return ANNEAL_OK;
}

an_code an_matrix_pack(an_matrix *matrix, const an_kernels *kernels, an_pool *pool, an_error *error) {
    size_t threads = (size_t)an_pool_size(pool), k = an_round_up(matrix->k, AN_ROTATED);
    size_t part = k * AN_PANEL * sizeof(float) + 64;
    pack_job job = {matrix, kernels->pack, k, malloc(threads * sizeof(packer))};
    uint8_t *scratch = an_pages_alloc(threads * 3 * part, false);
    an_code code = job.packers && scratch ? run_packers(&job, scratch, part, pool, error) : an_no_memory(error);
    an_pages_free(scratch, threads * 3 * part);
    free(job.packers);
    matrix->source = NULL;
    return code;
}
