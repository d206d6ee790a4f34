/* matmul.c: products of the step's rows with packed matrices.
 *
 * Threads divide the outputs, never k, so no sum depends on their number. A few rows multiply straight from the packed
 * weights, at the speed of memory. For more, each block of a panel is unpacked once into the first-level cache, and all
 * the rows pass over it while the next block is fetched. */
#include <string.h>

#include "backend/cpu/step/exec.h"

enum { ROWS_PER_TASK = 4, MOST_DIRECT_TILES = 2, STORE_AHEAD = 12 };

typedef struct {
    const an_exec *exec;
    const an_operand *x;
    const an_matrix *matrix;
    size_t rows;
} encode_job;

static void encode_task(void *context, size_t task, int thread) {
    const encode_job *job = context;
    const an_exec *exec = job->exec;
    const an_matrix *matrix = job->matrix;
    const an_matmul_kernels *family = an_matmul_for(exec->kernels, matrix->format.encoding);
    size_t row_bytes = an_encoded_rows(&matrix->format, 1) * family->row_bytes;
    for (size_t row = task * ROWS_PER_TASK; row < an_min(job->rows, (task + 1) * ROWS_PER_TASK); row++) {
        const float *x = an_operand_read(exec, job->x, row, 0, matrix->inputs, exec->scratch[thread].row);
        exec->squares[row] = family->encode(&matrix->format, exec->encoded + row * row_bytes, job->rows * row_bytes, x,
                                            matrix->inputs, matrix->k);
    }
}

void an_encode_rows(an_exec *exec, const an_operand *x, const an_matrix *matrix) {
    encode_job job = {exec, x, matrix, an_slot_rows(exec, x->slot)};
    an_pool_run(exec->pool, an_ceil_div(job.rows, ROWS_PER_TASK), encode_task, &job);
}

/* Rows in tiles of nearly equal height. */
typedef struct {
    size_t count, height, taller;
} tiling;

/* The tiles share the fetching of the next block, so that memory is busy for as long as they are. */
static void multiply_tiles(const an_matmul_kernels *family, an_tile *block, tiling tiles, uint8_t *unpacked) {
    bool direct = tiles.count <= MOST_DIRECT_TILES;
    an_tile tile = *block;
    if (!direct) {
        family->unpack(block, unpacked);
        tile.w = unpacked;
    }
    const an_patch *first_patch = tile.patch;
    size_t share = tile.ahead_bytes * tile.k / family->block;
    for (size_t i = 0; i < tiles.count; i++) {
        size_t rows = tiles.height + (i < tiles.taller);
        tile.patch = first_patch;
        if (direct)
            family->direct(&tile, rows);
        else
            family->hot(&tile, rows);
        tile.x += rows * family->row_bytes;
        tile.sums += rows * AN_PANEL;
        tile.ahead += share;
    }
    if (direct) block->patch = tile.patch;
}

static void multiply_panel(const an_exec *exec, const an_matrix *matrix, size_t panel, size_t rows, int thread,
                           float *sums) {
    const an_matmul_kernels *family = an_matmul_for(exec->kernels, matrix->format.encoding);
    size_t block_bytes = an_panel_bytes(&matrix->format, family->block);
    tiling tiles = {1, rows, 0};
    if (rows > family->rows) {
        size_t count = an_ceil_div(rows, family->rows);
        tiles = (tiling){count, rows / count, rows % count};
    }
    an_tile tile = {.format = &matrix->format,
                    .w = an_panel_weights(matrix, panel),
                    .x = exec->encoded,
                    .sums = sums,
                    .sums_stride = AN_PANEL,
                    .patch = an_panel_patches(matrix, panel),
                    .ahead_bytes = block_bytes / tiles.count};
    for (; tile.start < matrix->k;
         tile.start += family->block, tile.w += block_bytes, tile.x += rows * family->row_bytes) {
        tile.k = an_min(family->block, matrix->k - tile.start);
        tile.first = tile.start == 0;
        tile.ahead = tile.w + (tiles.count == 1 ? AN_PREFETCH : an_max(AN_PREFETCH, block_bytes));
        if (tiles.count == 1)
            family->direct(&tile, rows);
        else
            multiply_tiles(family, &tile, tiles, exec->scratch[thread].unpacked);
    }
}

void an_panel_product(const an_exec *exec, const an_product *product, size_t panel, size_t rows, int thread,
                      float *sums) {
    const an_format *format = &product->matrix->format;
    multiply_panel(exec, product->matrix, panel, an_encoded_rows(format, rows), thread, sums);
    for (size_t at = 0; at < rows * AN_PANEL && (format->split || product->bias); at += AN_PANEL) {
        if (format->split) exec->kernels->row->add(sums + at, sums + 2 * at, sums + 2 * at + AN_PANEL, AN_PANEL);
        if (product->bias) exec->kernels->row->add(sums + at, sums + at, product->bias + panel * AN_PANEL, AN_PANEL);
    }
}

typedef struct {
    const an_exec *exec;
    const an_instruction *in;
    size_t rows;
} matmul_job;

static void store_panel(const matmul_job *job, const an_slot *out, size_t panel, const float *sums) {
    const an_exec *exec = job->exec;
    const an_slot *residual = job->in->y.slot;
    for (size_t row = 0; row < job->rows; row++, sums += AN_PANEL) {
        float *to = an_slot_row(exec, out, row) + panel * AN_PANEL;
        if (row + STORE_AHEAD < job->rows) {
            an_prefetch(to + STORE_AHEAD * out->stride, AN_PANEL);
            if (residual) an_prefetch(an_slot_row(exec, residual, row + STORE_AHEAD) + panel * AN_PANEL, AN_PANEL);
        }
        if (residual)
            exec->kernels->row->add(to, sums, an_slot_row(exec, residual, row) + panel * AN_PANEL, AN_PANEL);
        else
            memcpy(to, sums, AN_PANEL * sizeof *to);
    }
}

static void product_task(void *context, size_t panel, int thread) {
    const matmul_job *job = context;
    const an_product *product = job->in->products;
    for (; panel >= product->matrix->panels; product++) panel -= product->matrix->panels;
    float *sums = job->exec->scratch[thread].sums[0];
    an_panel_product(job->exec, product, panel, job->rows, thread, sums);
    store_panel(job, product->out, panel, sums);
}

static void gated_task(void *context, size_t panel, int thread) {
    const matmul_job *job = context;
    float *const *sums = job->exec->scratch[thread].sums;
    for (size_t i = 0; i < 2; i++)
        an_panel_product(job->exec, &job->in->products[i], panel, job->rows, thread, sums[i]);
    job->exec->kernels->row->swiglu(sums[0], sums[0], sums[1], job->rows * AN_PANEL);
    store_panel(job, job->in->out, panel, sums[0]);
}

void an_run_matmul(an_exec *exec, const an_instruction *in) {
    matmul_job job = {exec, in, an_slot_rows(exec, in->x.slot)};
    if (job.rows == 0) return;
    an_encode_rows(exec, &in->x, in->products[0].matrix);
    bool gated = in->action == AN_DO_GATED;
    size_t panels = 0;
    for (size_t i = 0; i < (gated ? 1 : in->product_count); i++) panels += in->products[i].matrix->panels;
    an_pool_run(exec->pool, panels, gated ? gated_task : product_task, &job);
}
