#include "backend/cpu/ops/gemm.h"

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

/* ---- Packing ---- */

static size_t panel_count(const an_graph *g, const an_factor *w) {
    return an_ceil_div(w->n, g->kernels->tensor->width);
}

static void copy_panel(const an_tensor_kernels *kernels, an_pace pace, float *to, const an_factor *w,
                       const float *matrix, size_t panel) {
    size_t width = kernels->width, columns = an_min(width, w->n - panel * width);
    for (size_t k = 0, rows; k < w->k; k += rows, to += rows * width) {
        rows = an_min(w->k - k, AN_WORK_A_LOOK / AN_WIDEST);
        if (an_stops_after(pace, rows * width)) return;
        if (columns < width) memset(to, 0, rows * width * sizeof *to);
        kernels->copy(to, (ptrdiff_t)width,
                      matrix + (ptrdiff_t)(panel * width) * w->n_stride + (ptrdiff_t)k * w->k_stride, w->k_stride,
                      w->n_stride, rows, columns);
    }
}

static bool fits_half(const an_graph *g, const float *x, size_t count) {
    enum { PART = 1024 };
    uint16_t halves[PART];
    float back[PART];
    for (size_t at = 0; at < count && !an_stops_at(g->pace, at); at += PART) {
        size_t part = an_min(PART, count - at);
        g->kernels->row->to_half(halves, x + at, part);
        g->kernels->tensor->from_half(back, halves, part);
        for (size_t i = 0; i < part; i++)
            if (back[i] != x[at + i]) return false;
    }
    return true;
}

an_code an_pack(an_graph *g, an_factor *w, size_t count, bool keep) {
    size_t panels = panel_count(g, w), each = w->k * g->kernels->tensor->width, total = count * panels * each;
    float *floats = an_scratch(g, total);
    if (!floats) return ANNEAL_NO_MEMORY;
    for (size_t i = 0; i < count * panels && !an_stops_after(g->pace, 1); i++)
        copy_panel(g->kernels->tensor, g->pace, floats + i * each, w, w->loose + (ptrdiff_t)(i / panels) * w->next,
                   i % panels);
    if (an_has_stopped(g->pace.watch)) return ANNEAL_CANCELLED;
    *w = (an_factor){.k = w->k,
                     .n = w->n,
                     .next = 1,
                     .panels = (const uint8_t *)floats,
                     .half = keep && fits_half(g, floats, total)};
    if (!keep) return ANNEAL_OK;
    void *kept = an_heap_keep(&g->heap, total * (w->half ? 2 : 4), g->error);
    if (!kept) return ANNEAL_NO_MEMORY;
    if (w->half)
        an_shrink(g, kept, AN_FP16, floats, total);
    else
        an_copy_bytes(g->pace, kept, floats, total * sizeof *floats);
    w->panels = kept;
    return ANNEAL_OK;
}

an_code an_pack_arg(an_graph *g, an_node *node, const char *name, int64_t packing, an_arrange_fn arrange,
                    const an_factor **out) {
    an_cell *cell = an_cell_of(g, node->op, name);
    *out = NULL;
    if (!an_value_is_constant(cell->value) || !an_is_float(cell)) return ANNEAL_OK;
    if (cell->packing != packing) {
        an_factor *factor = an_graph_alloc(g, 1, sizeof *factor);
        if (!factor) return ANNEAL_NO_MEMORY;
        an_view elements;
        size_t count = 1;
        AN_TRY(an_read_constant(g, cell, false, &elements));
        AN_TRY(arrange(g, node, &elements, factor, &count));
        AN_TRY(an_pack(g, factor, count, true));
        cell->packed = factor;
        cell->packing = packing;
    }
    an_take_constant(node, cell);
    *out = cell->packed;
    return ANNEAL_OK;
}

/* ---- Multiplying ---- */

/* A task is a block of rows of one batch, times a range of panels. */
typedef struct {
    const an_tensor_kernels *kernels;
    const an_gemm *gemm;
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

static void find_rows(const job *j, const an_cursor *batch, size_t block, row_block *out) {
    const an_gemm *gemm = j->gemm;
    size_t first = block_start(j, block);
    out->count = block_start(j, block + 1) - first;
    an_cursor row = an_nest_seek(&gemm->rows, first);
    for (size_t i = 0; i < out->count; i++, an_nest_step(&gemm->rows, &row)) {
        out->x[i] = gemm->x + batch->offsets[AN_GEMM_X] + row.offsets[AN_GEMM_X];
        out->out[i] = gemm->out + batch->offsets[AN_GEMM_OUT] + row.offsets[AN_GEMM_OUT];
    }
}

/* The tiles take turns to prefetch the next panel, which has `ahead_bytes`. */
static void run_tiles(const job *j, an_pace pace, const row_block *block, an_tile_product *product, size_t column,
                      size_t ahead_bytes) {
    size_t tiles = an_ceil_div(block->count, AN_PRODUCT_ROWS), steps = an_max(j->gemm->w.k / 4, 1);
    size_t tile_work = (steps + 1) * product->columns;
    product->ahead_step = an_min(an_ceil_div(ahead_bytes, an_max(tiles, 1) * steps), 64);
    for (size_t row = 0, rows; row < block->count && !an_stops_after(pace, tile_work); row += rows) {
        rows = an_tile_rows(block->count - row);
        for (size_t i = 0; i < rows; i++) {
            product->x[i] = block->x[row + i];
            product->out[i] = block->out[row + i] + column;
        }
        j->kernels->product(product, rows);
        an_move_ahead(product, steps);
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
    const an_gemm *gemm = j->gemm;
    const an_factor *w = &gemm->w;
    size_t range = task % j->panel_ranges, block = task / j->panel_ranges, index = block / j->row_blocks;
    an_cursor batch = an_nest_seek(&gemm->batches, index);
    row_block rows;
    find_rows(j, &batch, block % j->row_blocks, &rows);

    size_t width = j->kernels->width, panel_bytes = w->k * width * (w->half ? 2 : 4);
    size_t panel = j->panels * range / j->panel_ranges, end = j->panels * (range + 1) / j->panel_ranges;
    /* A single tile gains nothing from the cache, and takes its panels in one call so as to have more sums in flight.
     */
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
        if (spare && !packed) copy_panel(j->kernels, pace, spare, w, w->loose + batch.offsets[AN_GEMM_W], panel);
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

an_code an_multiply(an_graph *g, const an_gemm *gemm) {
    const an_factor *w = &gemm->w;
    job j = {.kernels = g->kernels->tensor,
             .gemm = gemm,
             .watch = g->pace.watch,
             .rows = an_nest_count(&gemm->rows),
             .panels = panel_count(g, w)};
    size_t batches = an_nest_count(&gemm->batches), threads = (size_t)an_pool_size(g->pool);
    if (!j.rows || !j.panels || !batches) return ANNEAL_OK;
    j.most_together = MOST_AT_ONCE / an_max(w->k * j.kernels->width, 1);
    an_chunk *spare = NULL; /* given back at once, since a recurrence comes here at every step */
    if (!w->panels || (w->half && j.rows >= WIDEN_FROM && j.most_together)) {
        spare = an_heap_take(&g->heap, threads * w->k * j.kernels->width * sizeof(float), g->error);
        if (!spare) return ANNEAL_NO_MEMORY;
        j.spare = spare->data;
    }
    size_t fitting = an_min(an_max(ROW_BLOCK_BYTES / sizeof(float) / (w->k + 1), LEAST_ROWS), MOST_ROWS);
    j.row_blocks = an_ceil_div(j.rows, fitting / AN_PRODUCT_ROWS * AN_PRODUCT_ROWS);
    double work = (double)batches * (double)j.rows * (double)w->k * (double)w->n;
    size_t blocks = batches * j.row_blocks;
    size_t wanted = threads == 1 || work < LEAST_SHARED ? 1
                    : j.rows <= AN_PRODUCT_ROWS         ? threads
                                                        : threads * TASKS_A_THREAD;
    if (wanted > 1) wanted = an_max(wanted, (size_t)(work / TASK_WORK));
    j.panel_ranges = an_min(an_ceil_div(wanted, blocks), j.panels);
    size_t tasks = blocks * j.panel_ranges;
    if (wanted > 1)
        an_pool_run(g->pool, tasks, run_task, &j);
    else
        for (size_t task = 0; task < tasks && !an_has_stopped(j.watch); task++) run_task(&j, task, 0);
    an_heap_give(&g->heap, spare);
    return ANNEAL_OK;
}
