#include "backend/cpu/ops/batched_gemm.h"

enum {
    MOST_ROWS = 192,
    LEAST_ROWS = 48,             /* so that fetching a panel costs little beside using it */
    ROW_BLOCK_BYTES = 256 << 10, /* a block of rows stays in the second-level cache */
    WIDEN_FROM = 48,         /* rows, from which converting a panel of halves once beats converting it for each tile */
    LEAST_SHARED = 32 << 10, /* multiply-adds that are worth another thread */
    TASKS_A_THREAD = 6,
    MOST_AT_ONCE = 4 << 20, /* weights that one call of the kernel reads, since it cannot be stopped */
    DEEP_PIECE = 512,       /* k of a panel with more weights than that, which stay in the cache for every row */
    TASK_WORK = 1 << 28,    /* multiply-adds, after which a helper is free to serve another caller */
};

/* A task is a block of rows of one batch, times a range of panels. */
typedef struct {
    const an_tensor_kernels *kernels;
    const an_batched_gemm *gemm;
    an_watch *watch;
    size_t rows, row_blocks, panels, panel_ranges;
    size_t most_together; /* panels in one call of the kernel; 0 if even one is too long */
    float *spare;         /* a panel for each thread, if they are to be copied or widened */
} job;

typedef struct {
    const float *x[MOST_ROWS];
    float *out[MOST_ROWS];
    size_t count;
} row_block;

static size_t block_start(const job *j, size_t block) {
    return an_min(an_ceil_div(j->rows, AN_PRODUCT_ROWS) * block / j->row_blocks * AN_PRODUCT_ROWS, j->rows);
}

static void find_rows(const job *j, const an_nest_cursor *batch, size_t block, row_block *out) {
    const an_batched_gemm *gemm = j->gemm;
    size_t first = block_start(j, block);
    out->count = block_start(j, block + 1) - first;
    an_nest_cursor row = an_nest_seek(&gemm->rows, first);
    for (size_t i = 0; i < out->count; i++) {
        out->x[i] = gemm->x + batch->offsets[AN_GEMM_X] + row.offsets[AN_GEMM_X];
        out->out[i] = gemm->out + batch->offsets[AN_GEMM_OUT] + row.offsets[AN_GEMM_OUT];
        an_nest_step(&gemm->rows, &row);
    }
}

/* The tiles take turns to prefetch the next panel, which has `ahead_bytes`. */
static void run_tiles(const job *j, an_pace pace, const row_block *block, an_tile_product *product, size_t column,
                      size_t ahead_bytes) {
    size_t tiles = an_ceil_div(block->count, AN_PRODUCT_ROWS), steps = an_max(j->gemm->w.k / 4, 1);
    size_t tile_work = (steps + 1) * product->columns;
    product->ahead_step = an_min(an_ceil_div(ahead_bytes, an_max(tiles, 1) * steps), 64);
    for (size_t row = 0, rows; row < block->count && !an_stops_after(pace, tile_work); row += rows) {
        rows = an_product_tile_rows(block->count - row);
        for (size_t i = 0; i < rows; i++) {
            product->x[i] = block->x[row + i];
            product->out[i] = block->out[row + i] + column;
        }
        j->kernels->product(product, rows);
        an_product_move_ahead(product, steps);
    }
}

/* A panel that is too long for one call is cut along k. A row's sums so far are the next piece's bias, so each is still
 * one chain in ascending order. */
static void run_deep_panel(const job *j, an_pace pace, const row_block *block, const an_tile_product *whole,
                           size_t column) {
    size_t step_bytes = j->kernels->width * (whole->half ? 2 : 4), depth = j->gemm->w.k;
    an_tile_product piece = *whole;
    piece.ahead_step = 0;
    for (size_t k = 0; k < depth; k += piece.runs * piece.length) {
        size_t run = k / whole->length, within = k % whole->length;
        piece.length = an_min(whole->length - within, DEEP_PIECE);
        piece.runs = piece.length < whole->length ? 1 : an_min(DEEP_PIECE / piece.length, whole->runs - run);
        piece.offsets = whole->offsets + run;
        piece.w = whole->w + k * step_bytes;
        piece.round = whole->round && k + piece.runs * piece.length == depth;
        if (an_stops_after(pace, block->count * DEEP_PIECE * 8)) return;
        for (size_t row = 0; row < block->count; row++) {
            piece.x[0] = block->x[row] + within;
            piece.out[0] = block->out[row] + column;
            piece.bias = k ? piece.out[0] : whole->bias;
            j->kernels->product(&piece, 1);
        }
    }
}

static void run_task(void *context, size_t task, int thread) {
    static const ptrdiff_t no_offset = 0;
    const job *j = context;
    const an_batched_gemm *gemm = j->gemm;
    const an_factor *w = &gemm->w;
    size_t range = task % j->panel_ranges, block = task / j->panel_ranges, index = block / j->row_blocks;
    an_nest_cursor batch = an_nest_seek(&gemm->batches, index);
    row_block rows;
    find_rows(j, &batch, block % j->row_blocks, &rows);

    size_t width = j->kernels->width, panel_bytes = w->k * width * (w->half ? 2 : 4);
    size_t panel = j->panels * range / j->panel_ranges, end = j->panels * (range + 1) / j->panel_ranges;
    /* A single tile gains nothing from the cache, so it takes its panels in one call, with more sums in flight. */
    size_t most = !j->spare && rows.count <= AN_PRODUCT_ROWS ? an_max(j->most_together, 1) : 1;
    an_pace pace = {j->watch, thread};
    float *spare = j->spare ? j->spare + (size_t)thread * w->k * width : NULL;
    an_tile_product product = {.runs = gemm->runs,
                               .length = w->k / gemm->runs,
                               .offsets = gemm->offsets ? gemm->offsets : &no_offset,
                               .half = w->half && !spare,
                               .panel_bytes = panel_bytes,
                               .round = gemm->round};
    for (size_t together; panel < end && !an_has_stopped(j->watch); panel += together) {
        together = an_min(most, end - panel);
        const uint8_t *packed =
            w->panels ? w->panels + ((size_t)batch.offsets[AN_GEMM_W] * j->panels + panel) * panel_bytes : NULL;
        if (spare && packed) j->kernels->from_half(spare, packed, w->k * width);
        if (spare && !packed)
            an_factor_copy_panel(j->kernels, pace, spare, w, w->loose + batch.offsets[AN_GEMM_W], panel);
        product.w = spare ? (const uint8_t *)spare : packed;
        product.ahead = packed ? packed + panel_bytes : product.w;
        product.columns = an_min(together * width, w->n - panel * width);
        product.bias = gemm->bias ? gemm->bias + index * w->n + panel * width : NULL;
        if (j->most_together)
            run_tiles(j, pace, &rows, &product, panel * width, packed && together == 1 ? panel_bytes : 0);
        else
            run_deep_panel(j, pace, &rows, &product, panel * width);
    }
}

an_code an_batched_gemm_run(an_cpu_context *ctx, const an_batched_gemm *gemm) {
    const an_factor *w = &gemm->w;
    job j = {.kernels = ctx->kernels->tensor,
             .gemm = gemm,
             .watch = ctx->pace.watch,
             .rows = an_nest_count(&gemm->rows),
             .panels = an_factor_panels(ctx, w)};
    size_t batches = an_nest_count(&gemm->batches), threads = (size_t)an_pool_size(ctx->pool);
    if (!j.rows || !j.panels || !batches) return ANNEAL_OK;
    j.most_together = MOST_AT_ONCE / an_max(w->k * j.kernels->width, 1);
    an_heap_chunk *spare = NULL; /* given back at once, since a recurrence comes here at every step */
    if (!w->panels || (w->half && j.rows >= WIDEN_FROM && j.most_together)) {
        spare = an_heap_take(&ctx->heap, threads * w->k * j.kernels->width * sizeof(float), ctx->error);
        if (!spare) return ANNEAL_NO_MEMORY;
        j.spare = spare->data;
    }
    size_t fitting = an_min(an_max(ROW_BLOCK_BYTES / sizeof(float) / (w->k + 1), LEAST_ROWS), MOST_ROWS);
    j.row_blocks = an_ceil_div(j.rows, fitting / AN_PRODUCT_ROWS * AN_PRODUCT_ROWS);
    double work = (double)batches * (double)j.rows * (double)w->k * (double)w->n;
    size_t blocks = batches * j.row_blocks;
    size_t wanted = 1;
    if (threads > 1 && work >= LEAST_SHARED) {
        wanted = j.rows <= AN_PRODUCT_ROWS ? threads : threads * TASKS_A_THREAD;
        wanted = an_max(wanted, (size_t)(work / TASK_WORK));
    }
    j.panel_ranges = an_min(an_ceil_div(wanted, blocks), j.panels);
    size_t tasks = blocks * j.panel_ranges;
    if (wanted > 1)
        an_pool_run(ctx->pool, tasks, run_task, &j);
    else
        for (size_t task = 0; task < tasks && !an_has_stopped(j.watch); task++) run_task(&j, task, 0);
    an_heap_give(&ctx->heap, spare);
    return ANNEAL_OK;
}
