/* conv.c: convolutions, as products of pixels and weights. With the channels last, a window is a few runs of the input,
 * so it is never copied out. */
#include "backend/cpu/ops/batched_gemm.h"
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/window.h"
#include "backend/cpu/ops/winograd.h"

typedef struct {
    enum { PRODUCT, DEPTHWISE, WINOGRAD } method;
    const an_factor *packed; /* or NULL */
    const float *taps;       /* DEPTHWISE: [kernel..., C], or NULL if they are computed */
    const an_cell *x, *weight;
    an_window window;
} conv_plan;

/* Weights of [outputs, inputs, kernel...] become a matrix of [kernel... x inputs, outputs] for each group. */
static an_code arrange(an_cpu_context *ctx, const an_cpu_node *node, const an_view *weights, an_factor *out,
                       size_t *groups) {
    *groups = (size_t)an_arg_number(node->op, "groups", 1);
    size_t n = (size_t)weights->dims[0] / *groups;
    size_t k = an_view_count(weights) / (size_t)weights->dims[0];
    *out = (an_factor){.k = k, .n = n, .k_stride = 1, .n_stride = (ptrdiff_t)k, .next = (ptrdiff_t)(k * n)};
    out->loose = an_copy_laid_out(ctx, weights, an_window_channels_last(weights->rank));
    return out->loose ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

static an_view taps_layout(an_view weights, float *at) {
    int order[2 + AN_MAX_SPATIAL];
    for (int i = 0; i < weights.rank; i++) order[i] = (i + 2) % weights.rank;
    an_view_lay_out(&weights, order);
    weights.at = at;
    return weights;
}

static an_code keep_taps(an_cpu_context *ctx, an_cpu_node *node, conv_plan *plan) {
    an_view weights;
    AN_TRY(an_cell_read_constant(ctx, plan->weight, false, &weights));
    float *taps = an_heap_keep(&ctx->heap, an_view_count(&weights) * sizeof *taps, ctx->error);
    if (!taps) return ANNEAL_NO_MEMORY;
    an_copy_view(ctx, taps_layout(weights, taps), weights);
    an_cpu_node_take_constant(node, plan->weight);
    plan->taps = taps;
    return ANNEAL_OK;
}

static an_code compile(an_cpu_context *ctx, an_cpu_node *node) {
    const an_op *op = node->op;
    conv_plan *plan = node->plan;
    plan->x = an_cell_of(ctx, op, "x");
    plan->weight = an_cell_of(ctx, op, "weight");
    AN_TRY(an_window_of(op, &plan->window, ctx->error));
    const int64_t *sizes = plan->weight->declared.dims;
    int64_t groups = plan->window.groups;
    if (groups > 1 && sizes[0] == groups && sizes[1] == 1) {
        plan->method = DEPTHWISE;
        return an_value_is_constant(plan->weight->value) ? keep_taps(ctx, node, plan) : ANNEAL_OK;
    }
    if (!an_winograd_suits(op, &plan->window))
        return an_factor_pack_arg(ctx, node, "weight", (an_cell_packing){AN_PACKED_CONV, groups}, arrange,
                                  &plan->packed);
    plan->method = WINOGRAD;
    return an_factor_pack_arg(ctx, node, "weight", (an_cell_packing){AN_PACKED_WINOGRAD, 1}, an_winograd_arrange,
                              &plan->packed);
}

static an_code prepare(an_cpu_context *ctx, an_cpu_node *node) {
    an_view *out = &node->results->view;
    an_view_lay_out(out, an_window_channels_last(out->rank));
    return an_window_of(node->op, &((conv_plan *)node->plan)->window, ctx->error);
}

static an_code find_weights(an_cpu_context *ctx, const an_cpu_node *node, an_factor *out) {
    const conv_plan *plan = node->plan;
    size_t groups;
    if (!plan->packed) return arrange(ctx, node, &plan->weight->view, out, &groups);
    *out = *plan->packed;
    return ANNEAL_OK;
}

static an_code pad_input(an_cpu_context *ctx, const an_window *w, an_view *x) {
    static const float zero = 0;
    an_type padded = {.rank = x->rank, .dims = {x->dims[0], x->dims[1]}};
    int64_t before[2 + AN_MAX_SPATIAL] = {0};
    bool pads = false;
    for (int i = 0; i < w->axes; i++) {
        padded.dims[2 + i] = w->before[i] + w->in[i] + w->after[i];
        before[2 + i] = w->before[i];
        pads |= w->before[i] || w->after[i];
    }
    if (!pads) return an_window_gather_channels(ctx, x);
    if (!an_type_fits(&padded)) return an_fail(ctx->error, ANNEAL_LIMIT, "conv: the padded input is too large");
    an_view whole = an_view_of(&padded);
    an_view_lay_out(&whole, an_window_channels_last(x->rank));
    whole.at = an_context_scratch(ctx, an_view_count(&whole));
    if (!whole.at) return ANNEAL_NO_MEMORY;
    an_copy_view(ctx, an_copy_fill_border(ctx, whole, before, x, &zero), *x);
    *x = whole;
    return ANNEAL_OK;
}

static an_code list_runs(an_cpu_context *ctx, const an_window *w, const an_view *x, an_batched_gemm *gemm) {
    an_nest window = {0};
    for (int i = 0; i < w->axes; i++) an_nest_add(&window, w->kernel[i], x->strides[2 + i] * w->dilation[i], 0, 0);
    an_nest_add(&window, x->dims[1] / w->groups, 1, 0, 0);
    if (window.depth && window.strides[window.depth - 1][0] == 1) window.depth--;
    gemm->runs = an_nest_count(&window);
    if (gemm->runs == 1) return ANNEAL_OK;
    ptrdiff_t *offsets = an_context_scratch_bytes(ctx, gemm->runs * sizeof *offsets);
    if (!offsets) return ANNEAL_NO_MEMORY;
    an_nest_cursor run = {0};
    for (size_t i = 0; i < gemm->runs && !an_stops_at(ctx->pace, i); i++) {
        offsets[i] = run.offsets[0];
        an_nest_step(&window, &run);
    }
    gemm->offsets = offsets;
    return ANNEAL_OK;
}

static an_code convolve(an_cpu_context *ctx, const an_cpu_node *node, const float *bias) {
    const conv_plan *plan = node->plan;
    const an_window *w = &plan->window;
    const an_cell *out = node->results;
    an_view x = plan->x->view;
    AN_TRY(pad_input(ctx, w, &x));
    an_batched_gemm gemm = {.x = x.at, .bias = bias, .out = out->view.at, .round = an_cell_is_half(out)};
    AN_TRY(find_weights(ctx, node, &gemm.w));
    AN_TRY(list_runs(ctx, w, &x, &gemm));
    an_nest_add(&gemm.batches, w->groups, x.dims[1] / w->groups, gemm.w.next, (int64_t)gemm.w.n);
    an_nest_add(&gemm.rows, x.dims[0], x.strides[0], 0, out->view.strides[0]);
    for (int i = 0; i < w->axes; i++)
        an_nest_add(&gemm.rows, w->out[i], x.strides[2 + i] * w->stride[i], 0, out->view.strides[2 + i]);
    return an_batched_gemm_run(ctx, &gemm);
}

static an_code convolve_depthwise(an_cpu_context *ctx, const an_cpu_node *node, const float *bias) {
    const conv_plan *plan = node->plan;
    const an_cell *out = node->results;
    const float *taps = plan->taps;
    if (!taps) {
        float *spare = an_context_scratch(ctx, an_view_count(&plan->weight->view));
        if (!spare) return ANNEAL_NO_MEMORY;
        an_copy_view(ctx, taps_layout(plan->weight->view, spare), plan->weight->view);
        taps = spare;
    }
    an_window_sweep sweep = {.window = &plan->window,
                             .x = plan->x->view,
                             .out = out->view,
                             .taps = {.op = AN_TAPS_WEIGHTED, .w = taps, .bias = bias, .round = an_cell_is_half(out)}};
    return an_window_sweep_run(ctx, &sweep);
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    const conv_plan *plan = node->plan;
    const float *bias;
    AN_TRY(an_cell_dense_arg(ctx, node->op, "bias", &bias));
    an_code code = ANNEAL_OK;
    switch (plan->method) {
    case PRODUCT: code = convolve(ctx, node, bias); break;
    case DEPTHWISE: code = convolve_depthwise(ctx, node, bias); break;
    case WINOGRAD: code = an_winograd_run(ctx, &plan->window, plan->x->view, plan->packed, bias, node->results); break;
    }
    return code;
}

const an_cpu_op an_cpu_conv = {
    .plan_size = sizeof(conv_plan),
    .compile = compile,
    .prepare = prepare,
    .run = run,
    .rounding = AN_ROUNDS_FP16_ITSELF,
};
