/* winograd.c: 3x3 convolutions in tiles of 2x2 outputs (Lavin and Gray, "Fast Algorithms for Convolutional Neural
 * Networks"). Each 4x4 patch of the input is spread into 16 planes, each plane is multiplied by weights of its own, and
 * the 16 products are collected into the tile. */
#include "backend/cpu/ops/winograd.h"

#include "backend/cpu/ops/batched_gemm.h"
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/window.h"

enum {
    PLANES = 16,
    GROUP = AN_WIDEST, /* output channels that are collected at once */
    LEAST_CHANNELS = 32,
    LEAST_TILES = 12, /* with fewer, reading the larger weights costs more than the products saved */
    BLOCK_BYTES = 192 << 10,
    LEAST_BLOCK = 30,
    MOST_BLOCK = 60,
};

bool an_winograd_suits(const an_op *op, const an_window *w) {
    const an_value *weight = an_op_arg(op, "weight");
    bool suits = w->axes == 2 && w->groups == 1 && an_value_is_constant(weight);
    for (int i = 0; i < 2; i++)
        suits = suits && w->kernel[i] == 3 && w->stride[i] == 1 && w->dilation[i] == 1 &&
                weight->type.dims[i] >= LEAST_CHANNELS;
    int64_t outputs = an_type_elements(&op->results->type, 0);
    return suits && (outputs < 0 || outputs / weight->type.dims[0] >= 4 * LEAST_TILES);
}

/* Winograd's transform of three weights into four. */
static void widen_three(const double *from, size_t from_step, double *to, size_t to_step) {
    double a = from[0], b = from[from_step], c = from[2 * from_step];
    to[0] = a;
    to[to_step] = (a + b + c) / 2;
    to[2 * to_step] = (a - b + c) / 2;
    to[3 * to_step] = c;
}

/* A matrix of [inputs, GROUP] for each plane of each group, which is the order in which they are read. */
an_code an_winograd_arrange(an_cpu_context *ctx, const an_cpu_node *node, const an_view *weights, an_factor *out,
                            size_t *count) {
    (void)node;
    size_t outputs = (size_t)weights->dims[0], inputs = (size_t)weights->dims[1], each = inputs * GROUP;
    *count = an_ceil_div(outputs, GROUP) * PLANES;
    float *matrices = an_context_scratch(ctx, *count * each);
    if (!matrices) return ANNEAL_NO_MEMORY;
    an_view all = an_view_of(&AN_TENSOR(AN_FP32, (int64_t)*count, (int64_t)each));
    all.at = matrices;
    an_copy_view(ctx, all, an_view_repeated(&(float){0}, &all));
    for (size_t i = 0; i < outputs * inputs && !an_stops_after(ctx->pace, PLANES); i++) {
        size_t n = i / inputs, k = i % inputs;
        double kernel[9], tall[12], planes[PLANES];
        for (size_t j = 0; j < 9; j++) kernel[j] = weights->at[9 * i + j];
        for (size_t j = 0; j < 3; j++) widen_three(kernel + j, 3, tall + j, 3);
        for (size_t j = 0; j < 4; j++) widen_three(tall + 3 * j, 1, planes + 4 * j, 1);
        for (size_t j = 0; j < PLANES; j++)
            matrices[(n / GROUP * PLANES + j) * each + n % GROUP * inputs + k] = (float)planes[j];
    }
    *out = (an_factor){.k = inputs,
                       .n = GROUP,
                       .loose = matrices,
                       .k_stride = 1,
                       .n_stride = (ptrdiff_t)inputs,
                       .next = (ptrdiff_t)each};
    return ANNEAL_OK;
}

/* A task is a block of tiles and a range of groups. */
typedef struct {
    const an_tensor_kernels *kernels;
    an_watch *watch;
    const an_window *window;
    an_view x, out;
    const an_factor *w;
    const float *bias, *zeros;
    bool round;
    size_t across, down, tiles, blocks, groups, group_ranges;
    float *spare;
    size_t spread_plane, product_plane; /* floats from one plane to the next */
} job;

/* Lists the pixels of a square that begins `before` a tile's corner. `outside` stands for those beyond the image. */
static void find_pixels(const job *j, const an_view *image, size_t tile, int64_t side, const int64_t *before,
                        const float *outside, const float **pixels) {
    int64_t left = 2 * (int64_t)(tile % j->across) - before[1];
    int64_t top = 2 * (int64_t)(tile / j->across % j->down) - before[0];
    const float *picture = image->at + (ptrdiff_t)(tile / j->across / j->down) * image->strides[0];
    for (int64_t y = top; y < top + side; y++)
        for (int64_t x = left; x < left + side; x++)
            *pixels++ = y >= 0 && y < image->dims[2] && x >= 0 && x < image->dims[3]
                            ? picture + y * image->strides[2] + x * image->strides[3]
                            : outside;
}

static void multiply_planes(const job *j, an_pace pace, size_t group, const float *spread, float *products,
                            size_t tiles) {
    static const ptrdiff_t no_offset = 0;
    size_t k = j->w->k, width = j->kernels->width, panel_bytes = k * width * (j->w->half ? 2 : 4), steps = k / 4;
    const uint8_t *panel = j->w->panels + group * PLANES * (GROUP / width) * panel_bytes;
    an_tile_product product = {.runs = 1, .length = k, .offsets = &no_offset, .half = j->w->half, .columns = width};
    product.ahead_step = an_min(an_ceil_div(panel_bytes, an_max(an_ceil_div(tiles, AN_PRODUCT_ROWS) * steps, 1)), 64);
    for (size_t plane = 0; plane < PLANES; plane++)
        for (size_t column = 0; column < GROUP; column += width) {
            if (an_stops_after(pace, tiles * k * 4)) return;
            product.w = panel;
            panel += panel_bytes;
            product.ahead = panel;
            for (size_t tile = 0, rows; tile < tiles; tile += rows) {
                rows = an_product_tile_rows(tiles - tile);
                for (size_t i = 0; i < rows; i++) {
                    product.x[i] = spread + plane * j->spread_plane + (tile + i) * k;
                    product.out[i] = products + plane * j->product_plane + (tile + i) * GROUP + column;
                }
                j->kernels->product(&product, rows);
                an_product_move_ahead(&product, steps);
            }
        }
}

static void run_task(void *context, size_t task, int thread) {
    const job *j = context;
    size_t block = task / j->group_ranges, range = task % j->group_ranges;
    size_t first = j->tiles * block / j->blocks, tiles = j->tiles * (block + 1) / j->blocks - first;
    float *spread = j->spare + (size_t)thread * PLANES * (j->spread_plane + j->product_plane);
    float *products = spread + PLANES * j->spread_plane;
    const float *pixels[PLANES];
    an_pace pace = {j->watch, thread};
    for (size_t i = 0; i < tiles && !an_stops_after(pace, PLANES * j->w->k); i++) {
        find_pixels(j, &j->x, first + i, 4, j->window->before, j->zeros, pixels);
        j->kernels->winograd_input(spread + i * j->w->k, j->spread_plane, pixels, j->w->k);
    }
    for (size_t group = j->groups * range / j->group_ranges; group < j->groups * (range + 1) / j->group_ranges;
         group++) {
        multiply_planes(j, pace, group, spread, products, tiles);
        if (an_has_stopped(j->watch)) return;
        an_view part = an_view_part(j->out, 1, (int64_t)(group * GROUP),
                                    (int64_t)an_min(GROUP, (size_t)j->out.dims[1] - group * GROUP));
        for (size_t i = 0; i < tiles; i++) {
            find_pixels(j, &part, first + i, 2, (int64_t[2]){0}, NULL, pixels);
            float *tile[4] = {(float *)pixels[0], (float *)pixels[1], (float *)pixels[2], (float *)pixels[3]};
            j->kernels->winograd_output(tile, products + i * GROUP, j->product_plane,
                                        j->bias ? j->bias + group * GROUP : NULL, (size_t)part.dims[1], j->round);
        }
    }
}

/* An odd number of cache lines, so that the 16 planes do not compete for the same sets. */
static size_t plane_size(size_t floats) { return (an_ceil_div(floats, 16) | 1) * 16; }

an_code an_winograd_run(an_cpu_context *ctx, const an_window *window, an_view x, const an_factor *w, const float *bias,
                        const an_cell *out) {
    AN_TRY(an_window_gather_channels(ctx, &x));
    job j = {.kernels = ctx->kernels->tensor,
             .watch = ctx->pace.watch,
             .window = window,
             .x = x,
             .out = out->view,
             .w = w,
             .bias = bias,
             .round = an_cell_is_half(out)};
    j.down = an_ceil_div((size_t)window->out[0], 2);
    j.across = an_ceil_div((size_t)window->out[1], 2);
    j.tiles = (size_t)x.dims[0] * j.down * j.across;
    j.groups = an_ceil_div((size_t)out->view.dims[1], GROUP);
    size_t threads = (size_t)an_pool_size(ctx->pool), fitting = BLOCK_BYTES / (PLANES * sizeof(float) * (w->k + GROUP));
    j.blocks = an_max(j.tiles / an_min(an_max(fitting, LEAST_BLOCK), MOST_BLOCK), 1);
    if (j.blocks > threads) j.blocks = an_min(an_round_up(j.blocks, threads), j.tiles);
    j.group_ranges = an_min(an_ceil_div(threads, j.blocks), j.groups);
    j.spread_plane = plane_size(an_ceil_div(j.tiles, j.blocks) * w->k);
    j.product_plane = plane_size(an_ceil_div(j.tiles, j.blocks) * GROUP);
    j.spare = an_context_scratch(ctx, threads * PLANES * (j.spread_plane + j.product_plane));
    float *zeros = an_context_scratch(ctx, w->k);
    if (!j.spare || !zeros) return ANNEAL_NO_MEMORY;
    memset(zeros, 0, w->k * sizeof *zeros);
    j.zeros = zeros;
    an_pool_run(ctx->pool, j.blocks * j.group_ranges, run_task, &j);
    return ANNEAL_OK;
}
