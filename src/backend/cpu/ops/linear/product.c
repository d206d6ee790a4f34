/* product.c: the rows are cut into blocks that stay in the cache.
 *
 * A pass encodes one block for each thread, and its tasks then multiply a block by a range of panels. So the scratch
 * memory does not grow with the rows. */
#include "backend/cpu/ops/linear/product.h"

#include "backend/cpu/ops/core/parallel.h"
#include "backend/cpu/ops/linear/outliers.h"
#include "backend/cpu/weights/dequantize.h"
#include "backend/cpu/weights/matrix.h"
#include "backend/cpu/weights/multiply.h"
#include "base/assert.h"
#include "base/cpu_features.h"

enum {
    MOST_ROWS = 192,
    LEAST_ROWS = 48, /* so that unpacking a panel costs little beside using it */
    BLOCK_BYTES = 1 << 20,
    PANELS_A_FINISH = 8,     /* whose outputs are biased and rounded together, while they are in the cache */
    LEAST_SHARED = 32 << 10, /* multiply-adds that are worth another thread */
    TASKS_A_THREAD = 6,
    TASK_WORK = 1 << 28, /* multiply-adds, after which a helper is free to serve another caller */
};

/* One row's outliers. */
typedef struct {
    const float *x;
    uint32_t *columns;
    size_t count;
} outlier_list;

typedef struct {
    const an_linear *linear;
    an_kernels kernels;
    an_watch *watch;
    an_matrix encoded_for; /* the matrix, or one of F32 with its sizes if its codes are to be dequantised */
    size_t row_bytes;      /* encoded */
    size_t block_rows;     /* the last block may have fewer */
    /* This pass */
    size_t first_row, rows, panel_ranges;
    uint8_t *encoded;
    outlier_list *outliers; /* one for each row; NULL unless the integer kernels multiply */
    uint32_t *columns;      /* room for all of them */
    /* Each thread has an unpacked block, then a row without its outliers, then a panel's sums. */
    uint8_t *own;
    size_t own_bytes, rest_bytes;
} job;

static uint8_t *unpacked_of(const job *j, int thread) { return j->own + (size_t)thread * j->own_bytes; }
static float *rest_of(const job *j, int thread) { return (float *)(unpacked_of(j, thread) + AN_UNPACKED_BYTES); }
static float *sums_of(const job *j, int thread) {
    return (float *)(unpacked_of(j, thread) + AN_UNPACKED_BYTES + j->rest_bytes);
}

static an_gemm_input block_of(const job *j, size_t block) {
    size_t first = block * j->block_rows;
    return (an_gemm_input){&j->kernels, j->encoded + first * j->row_bytes, an_min(j->block_rows, j->rows - first)};
}

static void encode_rows(void *context, size_t row, size_t end, an_pace pace) {
    const job *j = context;
    const an_matrix *matrix = j->linear->matrix;
    an_nest_cursor at = an_nest_seek(&j->linear->rows, j->first_row + row);
    for (; row < end; row++) {
        const float *x = j->linear->x + at.offsets[0];
        if (j->outliers) {
            uint32_t *columns = j->columns + row * matrix->inputs;
            float *rest = rest_of(j, pace.thread);
            size_t count = an_outliers_remove(x, matrix->inputs, matrix->format.x_group, rest, columns);
            j->outliers[row] = (outlier_list){x, columns, count};
            x = rest;
        }
        an_gemm_input block = block_of(j, row / j->block_rows);
        (void)an_gemm_encode_row(&block, &j->encoded_for, row % j->block_rows, x);
        an_nest_step(&j->linear->rows, &at);
    }
}

static void add_outliers(const job *j, an_pace pace, const outlier_list *lists, size_t rows, size_t panel,
                         float *sums) {
    for (size_t row = 0; row < rows; row++) {
        const outlier_list *list = &lists[row];
        if (list->count && an_stops_after(pace, list->count * AN_PANEL)) return;
        for (size_t i = 0; i < list->count; i++) {
            float weights[AN_PANEL];
            float x = list->x[list->columns[i]];
            an_dequantize_column(&j->kernels, j->linear->matrix, panel, list->columns[i], weights);
            for (size_t n = 0; n < AN_PANEL; n++) sums[row * AN_PANEL + n] += x * weights[n];
        }
    }
}

/* Unless a pass to round the results will add the bias too, the float kernels begin their sums from it. */
static bool sums_begin_from_bias(const job *j) { return j->linear->bias && !j->linear->round && !j->outliers; }

/* The float kernels sum straight into the result, unless it has only a part of the panel. */
static void multiply_panel(const job *j, an_pace pace, const an_gemm_input *block, size_t first_row, size_t panel,
                           float *out) {
    const an_matrix *matrix = j->linear->matrix;
    size_t columns = an_min(AN_PANEL, matrix->outputs - panel * AN_PANEL);
    uint8_t *unpacked = unpacked_of(j, pace.thread);
    an_gemm_sums sums = {.at = sums_of(j, pace.thread), .stride = AN_PANEL};
    float bias[AN_PANEL] = {0};
    if (sums_begin_from_bias(j)) {
        memcpy(bias, j->linear->bias + panel * AN_PANEL, columns * sizeof *bias);
        sums.bias = bias;
    }
    if (j->outliers) {
        an_gemm_panel(block, matrix, panel, unpacked, sums.at);
        add_outliers(j, pace, j->outliers + first_row, block->rows, panel, sums.at);
    } else if (columns < AN_PANEL) {
        an_gemm_panel_floats(block, matrix, panel, unpacked, &sums);
    } else {
        an_gemm_panel_floats(block, matrix, panel, unpacked, &(an_gemm_sums){out, matrix->outputs, sums.bias});
        return;
    }
    j->kernels.tensor->copy(out, (ptrdiff_t)matrix->outputs, sums.at, AN_PANEL, 1, block->rows, columns);
}

/* Adds the bias to some columns of a block's outputs, and rounds them. */
static void finish(const job *j, float *out, size_t rows, size_t column, size_t columns) {
    const an_linear *linear = j->linear;
    if (sums_begin_from_bias(j) || (!linear->bias && !linear->round)) return;
    for (size_t row = 0; row < rows; row++) {
        float *at = out + row * linear->matrix->outputs + column;
        an_map_input operands[3] = {{at, false}, {linear->bias ? linear->bias + column : NULL, false}};
        j->kernels.tensor->map(AN_MAP_ADD, at, operands, columns, linear->round);
    }
}

static void run_task(void *context, size_t task, int thread) {
    const job *j = context;
    const an_matrix *matrix = j->linear->matrix;
    size_t range = task % j->panel_ranges;
    size_t first_row = task / j->panel_ranges * j->block_rows;
    size_t first_panel = matrix->panels * range / j->panel_ranges;
    size_t end_panel = matrix->panels * (range + 1) / j->panel_ranges;
    an_gemm_input block = block_of(j, task / j->panel_ranges);
    float *out = j->linear->out + (j->first_row + first_row) * matrix->outputs;
    an_pace pace = {j->watch, thread};
    size_t finished = first_panel * AN_PANEL;
    for (size_t panel = first_panel; panel < end_panel; panel++) {
        if (an_stops_after(pace, block.rows * matrix->k * AN_PANEL / 16)) return;
        size_t column = panel * AN_PANEL;
        size_t end = an_min(column + AN_PANEL, matrix->outputs);
        multiply_panel(j, pace, &block, first_row, panel, out + column);
        if (panel + 1 < end_panel && end - finished < (size_t)PANELS_A_FINISH * AN_PANEL) continue;
        finish(j, out, block.rows, finished, end - finished);
        finished = end;
    }
}

static void run_pass(const an_cpu_context *ctx, job *j) {
    const an_matrix *matrix = j->linear->matrix;
    an_parallel_for(ctx->pool, j->rows, matrix->k * (j->outliers ? 8 : 1), encode_rows, j);
    if (an_has_stopped(j->watch)) return;
    size_t threads = (size_t)an_pool_size(ctx->pool);
    size_t blocks = an_ceil_div(j->rows, j->block_rows);
    double work = (double)j->rows * (double)matrix->k * (double)matrix->outputs;
    if (threads == 1 || work < LEAST_SHARED) {
        j->panel_ranges = 1;
        for (size_t block = 0; block < blocks; block++) run_task(j, block, 0);
        return;
    }
    size_t tasks = j->rows <= AN_PRODUCT_ROWS ? threads : threads * TASKS_A_THREAD;
    tasks = an_max(tasks, (size_t)(work / TASK_WORK));
    j->panel_ranges = an_min(an_ceil_div(tasks, blocks), matrix->panels);
    an_pool_run(ctx->pool, blocks * j->panel_ranges, run_task, j);
}

/* Without an instruction for dot products of bytes, the two int8 rows of an activation cost more than its one float
 * row. So with enough rows to share the work, dequantising is faster. Narrow codes without biases lose the least. */
static bool dequantizing_is_faster(const an_kernels *kernels, const an_weight_format *format, size_t rows) {
    if (!an_encoding_is_integer(format->encoding) || kernels->needs & (AN_CPU_VNNI | AN_CPU_DOT)) return false;
    if (format->encoding == AN_W_Q8) return rows >= 16;
    return rows >= (format->affine ? 32 : 64);
}

/* As few as fit the cache, but more if the panels alone would be too few tasks to share evenly. */
static size_t count_blocks(const job *j, size_t rows, size_t threads) {
    size_t fitting = an_min(an_max(BLOCK_BYTES / j->row_bytes, LEAST_ROWS), MOST_ROWS);
    size_t to_share = threads == 1 ? 1 : an_ceil_div(threads * TASKS_A_THREAD, j->linear->matrix->panels);
    return an_max(an_ceil_div(rows, fitting), an_min(to_share, an_ceil_div(rows, LEAST_ROWS)));
}

static an_code allocate(an_cpu_context *ctx, job *j, size_t pass_rows) {
    const an_matrix *matrix = &j->encoded_for;
    if (an_encoding_is_integer(matrix->format.encoding)) {
        j->rest_bytes = matrix->k * sizeof(float);
        j->outliers = an_context_scratch_bytes(ctx, pass_rows * sizeof *j->outliers);
        j->columns = an_context_scratch_bytes(ctx, pass_rows * matrix->inputs * sizeof *j->columns);
        if (!j->outliers || !j->columns) return ANNEAL_NO_MEMORY;
    }
    j->own_bytes =
        AN_UNPACKED_BYTES + j->rest_bytes + an_encoded_rows(&matrix->format, j->block_rows) * sizeof(float[AN_PANEL]);
    j->own = an_context_scratch_bytes(ctx, (size_t)an_pool_size(ctx->pool) * j->own_bytes);
    j->encoded = an_context_scratch_bytes(ctx, pass_rows * j->row_bytes);
    return j->own && j->encoded ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

an_code an_linear_run(an_cpu_context *ctx, const an_linear *linear) {
    size_t rows = an_nest_count(&linear->rows);
    AN_ASSERT(rows > 0);
    job j = {.linear = linear, .kernels = *ctx->kernels, .watch = ctx->pace.watch};
    j.kernels.pairs = j.kernels.floats; /* a program's activations are never rounded to bf16 for the weights' sake */
    const an_matrix *matrix = linear->matrix;
    j.encoded_for = *matrix;
    if (dequantizing_is_faster(ctx->kernels, &matrix->format, rows))
        an_matrix_describe_as(&j.encoded_for, matrix->outputs, matrix->inputs,
                              (an_weight_format){.encoding = AN_W_F32});
    j.row_bytes = an_gemm_row_bytes(&j.kernels, &j.encoded_for);
    size_t threads = (size_t)an_pool_size(ctx->pool);
    j.block_rows = an_ceil_div(rows, count_blocks(&j, rows, threads));
    size_t pass_rows = an_min(j.block_rows * threads, rows);
    AN_TRY(allocate(ctx, &j, pass_rows));
    for (; j.first_row < rows && !an_has_stopped(j.watch); j.first_row += pass_rows) {
        j.rows = an_min(pass_rows, rows - j.first_row);
        run_pass(ctx, &j);
    }
    return ANNEAL_OK;
}
