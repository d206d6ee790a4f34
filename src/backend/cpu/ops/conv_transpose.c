/* conv_transpose.c: each input pixel times the weights gives a window of outputs, and those windows overlap. */
#include "backend/cpu/ops/batched_gemm.h"
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/parallel.h"
#include "backend/cpu/ops/window.h"

typedef struct {
    const an_factor *packed; /* or NULL if the weights are computed */
    an_window window;
} transpose_plan;

/* Weights of [inputs, outputs, kernel...] become a matrix of [inputs, kernel... x outputs] for each group. */
static an_code arrange(an_cpu_context *ctx, const an_cpu_node *node, const an_view *weights, an_factor *out,
                       size_t *groups) {
    *groups = (size_t)an_arg_number(node->op, "groups", 1);
    size_t k = (size_t)weights->dims[0] / *groups;
    size_t n = an_view_count(weights) / (size_t)weights->dims[0];
    *out = (an_factor){.k = k, .n = n, .k_stride = (ptrdiff_t)n, .n_stride = 1, .next = (ptrdiff_t)(k * n)};
    out->loose = an_copy_laid_out(ctx, weights, an_window_channels_last(weights->rank));
    return out->loose ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

static an_code compile(an_cpu_context *ctx, an_cpu_node *node) {
    transpose_plan *plan = node->plan;
    AN_TRY(an_window_of(node->op, &plan->window, ctx->error));
    an_cell_packing packing = {AN_PACKED_CONV_TRANSPOSE, plan->window.groups};
    return an_factor_pack_arg(ctx, node, "weight", packing, arrange, &plan->packed);
}

static an_code prepare(an_cpu_context *ctx, an_cpu_node *node) {
    an_view *out = &node->results->view;
    an_view_lay_out(out, an_window_channels_last(out->rank));
    return an_window_of(node->op, &((transpose_plan *)node->plan)->window, ctx->error);
}

static an_code find_weights(an_cpu_context *ctx, const an_cpu_node *node, an_factor *out) {
    const transpose_plan *plan = node->plan;
    size_t groups;
    if (!plan->packed) return arrange(ctx, node, &an_cell_of(ctx, node->op, "weight")->view, out, &groups);
    *out = *plan->packed;
    return ANNEAL_OK;
}

typedef struct {
    const an_cpu_context *ctx;
    const an_window *window;
    const float *products; /* [N, in..., groups, kernel..., channels] */
    const float *bias;
    float *out;
    size_t channels; /* of a group */
    size_t taps;     /* positions in the kernel */
} overlap;

/* Adds to an output pixel all that reaches it, choosing a position in the kernel for each axis from `axis` on. */
static void add_reaching(const overlap *o, an_pace pace, float *out, const int64_t *position, int axis, size_t pixel,
                         size_t tap) {
    const an_window *w = o->window;
    size_t groups = (size_t)w->groups;
    if (axis >= w->axes || axis >= AN_MAX_SPATIAL) {
        for (size_t i = 0; i < groups && !an_stops_after(pace, o->channels); i++)
            an_context_map(o->ctx, pace, AN_MAP_ADD, out + i * o->channels, out + i * o->channels,
                           o->products + ((pixel * groups + i) * o->taps + tap) * o->channels, o->channels);
        return;
    }
    size_t taps = (size_t)w->kernel[axis];
    for (size_t at = 0; at < taps; at += AN_STRETCH) {
        size_t part = an_min(taps - at, AN_STRETCH);
        if (an_stops_after(pace, part)) return;
        for (int64_t k = (int64_t)at; k < (int64_t)(at + part); k++) {
            int64_t spread = position[axis] + w->before[axis] - k * w->dilation[axis];
            int64_t from = spread / w->stride[axis];
            if (spread >= 0 && spread % w->stride[axis] == 0 && from < w->in[axis])
                add_reaching(o, pace, out, position, axis + 1, pixel * (size_t)w->in[axis] + (size_t)from,
                             tap * (size_t)w->kernel[axis] + (size_t)k);
        }
    }
}

static void add_overlaps(void *context, size_t pixel, size_t end, an_pace pace) {
    const overlap *o = context;
    size_t width = o->channels * (size_t)o->window->groups;
    for (; pixel < end; pixel++) {
        int64_t position[AN_MAX_SPATIAL] = {0};
        size_t rest = pixel;
        for (int axis = o->window->axes; axis-- > 0; rest /= (size_t)o->window->out[axis])
            position[axis] = (int64_t)(rest % (size_t)o->window->out[axis]);
        an_context_map(o->ctx, pace, AN_MAP_COPY, o->out + pixel * width, o->bias, NULL, width);
        add_reaching(o, pace, o->out + pixel * width, position, 0, rest, 0);
    }
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    const transpose_plan *plan = node->plan;
    const an_cell *out = node->results;
    const an_view *x = &an_cell_of(ctx, node->op, "x")->view;
    int64_t groups = plan->window.groups, pixels = (int64_t)an_view_count(x) / x->dims[1];
    an_batched_gemm gemm = {.x = an_copy_laid_out(ctx, x, an_window_channels_last(x->rank)), .runs = 1};
    AN_TRY(find_weights(ctx, node, &gemm.w));
    int64_t n = (int64_t)gemm.w.n;
    size_t count;
    if (__builtin_mul_overflow(pixels, groups * n, &count)) count = SIZE_MAX;
    gemm.out = an_context_scratch(ctx, count);
    if (!gemm.x || !gemm.out) return ANNEAL_NO_MEMORY;
    an_nest_add(&gemm.batches, groups, x->dims[1] / groups, gemm.w.next, n);
    an_nest_add(&gemm.rows, pixels, x->dims[1], 0, groups * n);
    AN_TRY(an_batched_gemm_run(ctx, &gemm));
    size_t width = (size_t)out->view.dims[1], channels = width / (size_t)groups;
    overlap o = {.ctx = ctx,
                 .window = &plan->window,
                 .products = gemm.out,
                 .out = out->view.at,
                 .channels = channels,
                 .taps = gemm.w.n / channels};
    AN_TRY(an_cell_dense_arg(ctx, node->op, "bias", &o.bias));
    an_parallel_for(ctx->pool, an_view_count(&out->view) / width, (size_t)(groups * n), add_overlaps, &o);
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_conv_transpose = {
    .plan_size = sizeof(transpose_plan),
    .compile = compile,
    .prepare = prepare,
    .run = run,
};
