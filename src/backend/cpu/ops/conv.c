/* conv.c: convolutions, as products of pixels and weights. With the channels last, a window is a few runs of the input,
 * so it is never copied out. */
#include "backend/cpu/ops/image.h"

typedef struct {
    enum { PRODUCT, DEPTHWISE, WINOGRAD } method;
    const an_factor *packed; /* or NULL */
    const float *taps;       /* DEPTHWISE: [kernel..., C], or NULL if they are computed */
    const an_cell *x, *weight;
    an_window window;
} conv_plan;

/* Values of an_cell's `packing`; a product's also has its groups. */
enum { AS_WINOGRAD = -1, AS_TRANSPOSED = 3, AS_PRODUCT = 4 };

/* Weights of [A, B, kernel...] become [A, kernel..., B]. For conv each A is then a column; for conv_transpose, a row.
 */
static an_code arrange(an_graph *g, const an_node *node, const an_view *weights, an_factor *out, size_t *groups) {
    *groups = (size_t)an_arg_number(node->op, "groups", 1);
    size_t lines = (size_t)weights->dims[0] / *groups, length = an_view_count(weights) / (size_t)weights->dims[0];
    if (node->op->kind == AN_OP_CONV)
        *out = (an_factor){.k = length, .n = lines, .k_stride = 1, .n_stride = (ptrdiff_t)length};
    else
        *out = (an_factor){.k = lines, .n = length, .k_stride = (ptrdiff_t)length, .n_stride = 1};
    out->next = (ptrdiff_t)(lines * length);
    out->loose = an_laid_out(g, weights, an_channels_last(weights->rank));
    return out->loose ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

static an_view taps_layout(an_view weights, float *at) {
    int order[2 + AN_MAX_SPATIAL];
    for (int i = 0; i < weights.rank; i++) order[i] = (i + 2) % weights.rank;
    an_view_lay_out(&weights, order);
    weights.at = at;
    return weights;
}

static an_code keep_taps(an_graph *g, an_node *node, conv_plan *plan) {
    an_view weights;
    AN_TRY(an_read_constant(g, plan->weight, false, &weights));
    float *taps = an_heap_keep(&g->heap, an_view_count(&weights) * sizeof *taps, g->error);
    if (!taps) return ANNEAL_NO_MEMORY;
    an_copy(g, taps_layout(weights, taps), weights);
    an_take_constant(node, plan->weight);
    plan->taps = taps;
    return ANNEAL_OK;
}

static an_code compile(an_graph *g, an_node *node) {
    const an_op *op = node->op;
    conv_plan *plan = node->plan;
    plan->x = an_cell_of(g, op, "x");
    plan->weight = an_cell_of(g, op, "weight");
    AN_TRY(an_window_of(op, &plan->window, g->error));
    const int64_t *sizes = plan->weight->declared.dims, groups = plan->window.groups;
    if (op->kind == AN_OP_CONV_TRANSPOSE)
        return an_pack_arg(g, node, "weight", 8 * groups + AS_TRANSPOSED, arrange, &plan->packed);
    if (groups > 1 && sizes[0] == groups && sizes[1] == 1) {
        plan->method = DEPTHWISE;
        return an_value_is_constant(plan->weight->value) ? keep_taps(g, node, plan) : ANNEAL_OK;
    }
    if (!an_winograd_suits(op, &plan->window))
        return an_pack_arg(g, node, "weight", 8 * groups + AS_PRODUCT, arrange, &plan->packed);
    plan->method = WINOGRAD;
    return an_pack_arg(g, node, "weight", AS_WINOGRAD, an_winograd_arrange, &plan->packed);
}

static an_code prepare(an_graph *g, an_node *node) {
    an_view *out = &an_result(g, node, 0)->view;
    an_view_lay_out(out, an_channels_last(out->rank));
    return an_window_of(node->op, &((conv_plan *)node->plan)->window, g->error);
}

static an_code find_weights(an_graph *g, const an_node *node, an_factor *out) {
    const conv_plan *plan = node->plan;
    size_t groups;
    if (!plan->packed) return arrange(g, node, &plan->weight->view, out, &groups);
    *out = *plan->packed;
    return ANNEAL_OK;
}

/* ---- conv ---- */

static an_code pad_input(an_graph *g, const an_window *w, an_view *x) {
    static const float zero = 0;
    an_type padded = {.rank = x->rank, .dims = {x->dims[0], x->dims[1]}};
    int64_t before[2 + AN_MAX_SPATIAL] = {0};
    bool pads = false;
    for (int i = 0; i < w->axes; i++) {
        padded.dims[2 + i] = w->before[i] + w->in[i] + w->after[i];
        before[2 + i] = w->before[i];
        pads |= w->before[i] || w->after[i];
    }
    if (!pads) return an_gather_channels(g, x);
    if (!an_type_fits(&padded)) return an_fail(g->error, ANNEAL_LIMIT, "conv: the padded input is too large");
    an_view whole = an_view_of(&padded);
    an_view_lay_out(&whole, an_channels_last(x->rank));
    whole.at = an_scratch(g, an_view_count(&whole));
    if (!whole.at) return ANNEAL_NO_MEMORY;
    an_copy(g, an_fill_border(g, whole, before, x, &zero), *x);
    *x = whole;
    return ANNEAL_OK;
}

static an_code list_runs(an_graph *g, const an_window *w, const an_view *x, an_gemm *gemm) {
    an_nest window = {0};
    for (int i = 0; i < w->axes; i++) an_nest_add(&window, w->kernel[i], x->strides[2 + i] * w->dilation[i], 0, 0);
    an_nest_add(&window, x->dims[1] / w->groups, 1, 0, 0);
    if (window.depth && window.strides[window.depth - 1][0] == 1) window.depth--;
    gemm->runs = an_nest_count(&window);
    if (gemm->runs == 1) return ANNEAL_OK;
    ptrdiff_t *offsets = (void *)an_scratch(g, gemm->runs * sizeof *offsets / sizeof(float));
    if (!offsets) return ANNEAL_NO_MEMORY;
    an_cursor run = {0};
    for (size_t i = 0; i < gemm->runs && !an_stops_at(g->pace, i); i++, an_nest_step(&window, &run))
        offsets[i] = run.offsets[0];
    gemm->offsets = offsets;
    return ANNEAL_OK;
}

static an_code convolve(an_graph *g, const an_node *node, const float *bias) {
    const conv_plan *plan = node->plan;
    const an_window *w = &plan->window;
    const an_cell *out = an_result(g, node, 0);
    an_view x = plan->x->view;
    AN_TRY(pad_input(g, w, &x));
    an_gemm gemm = {.x = x.at, .bias = bias, .out = out->view.at, .round = an_is_half(out)};
    AN_TRY(find_weights(g, node, &gemm.w));
    AN_TRY(list_runs(g, w, &x, &gemm));
    an_nest_add(&gemm.batches, w->groups, x.dims[1] / w->groups, gemm.w.next, (int64_t)gemm.w.n);
    an_nest_add(&gemm.rows, x.dims[0], x.strides[0], 0, out->view.strides[0]);
    for (int i = 0; i < w->axes; i++)
        an_nest_add(&gemm.rows, w->out[i], x.strides[2 + i] * w->stride[i], 0, out->view.strides[2 + i]);
    return an_multiply(g, &gemm);
}

static an_code run_conv(an_graph *g, an_node *node) {
    const conv_plan *plan = node->plan;
    const an_cell *out = an_result(g, node, 0);
    const float *bias, *taps = plan->taps;
    AN_TRY(an_dense_arg(g, node->op, "bias", &bias));
    if (plan->method == PRODUCT) return convolve(g, node, bias);
    if (plan->method == WINOGRAD) return an_winograd(g, &plan->window, plan->x->view, plan->packed, bias, out);
    if (!taps) {
        float *spare = an_scratch(g, an_view_count(&plan->weight->view));
        if (!spare) return ANNEAL_NO_MEMORY;
        an_copy(g, taps_layout(plan->weight->view, spare), plan->weight->view);
        taps = spare;
    }
    an_sweep sweep = {.window = &plan->window,
                      .x = plan->x->view,
                      .out = out->view,
                      .taps = {.op = AN_TAPS_WEIGHTED, .w = taps, .bias = bias, .round = an_is_half(out)}};
    return an_sweep_windows(g, &sweep);
}

/* ---- conv_transpose: each input pixel times the weights gives a window of outputs, and those overlap ---- */

typedef struct {
    const an_graph *graph;
    const an_window *window;
    const float *products, *bias; /* the first is [N, in..., groups, kernel..., channels] */
    float *out;
    size_t channels, taps; /* of a group; of the kernel */
} overlap;

/* Adds to an output pixel all that reaches it, choosing a position in the kernel for each axis from `axis` on. */
static void add_reaching(const overlap *o, an_pace pace, float *out, const int64_t *position, int axis, size_t pixel,
                         size_t tap) {
    const an_window *w = o->window;
    size_t groups = (size_t)w->groups;
    if (axis >= w->axes || axis >= AN_MAX_SPATIAL) {
        for (size_t i = 0; i < groups && !an_stops_after(pace, o->channels); i++)
            an_map(o->graph, pace, AN_MAP_ADD, out + i * o->channels, out + i * o->channels,
                   o->products + ((pixel * groups + i) * o->taps + tap) * o->channels, o->channels);
        return;
    }
    size_t taps = (size_t)w->kernel[axis];
    for (size_t at = 0, part; (part = an_min(taps - at, AN_STRETCH)) && !an_stops_after(pace, part); at += part)
        for (int64_t k = (int64_t)at, end = k + (int64_t)part; k < end; k++) {
            int64_t spread = position[axis] + w->before[axis] - k * w->dilation[axis], from = spread / w->stride[axis];
            if (spread >= 0 && spread % w->stride[axis] == 0 && from < w->in[axis])
                add_reaching(o, pace, out, position, axis + 1, pixel * (size_t)w->in[axis] + (size_t)from,
                             tap * (size_t)w->kernel[axis] + (size_t)k);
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
        an_map(o->graph, pace, AN_MAP_COPY, o->out + pixel * width, o->bias, NULL, width);
        add_reaching(o, pace, o->out + pixel * width, position, 0, rest, 0);
    }
}

static an_code run_transposed(an_graph *g, an_node *node) {
    const conv_plan *plan = node->plan;
    const an_cell *out = an_result(g, node, 0);
    const an_view *x = &plan->x->view;
    int64_t groups = plan->window.groups, pixels = (int64_t)an_view_count(x) / x->dims[1];
    an_gemm gemm = {.x = an_laid_out(g, x, an_channels_last(x->rank)), .runs = 1};
    AN_TRY(find_weights(g, node, &gemm.w));
    int64_t n = (int64_t)gemm.w.n, count;
    gemm.out = an_scratch(g, __builtin_mul_overflow(pixels, groups * n, &count) ? SIZE_MAX : (size_t)count);
    if (!gemm.x || !gemm.out) return ANNEAL_NO_MEMORY;
    an_nest_add(&gemm.batches, groups, x->dims[1] / groups, gemm.w.next, n);
    an_nest_add(&gemm.rows, pixels, x->dims[1], 0, groups * n);
    AN_TRY(an_multiply(g, &gemm));
    size_t width = (size_t)out->view.dims[1], channels = width / (size_t)groups;
    overlap o = {g, &plan->window, gemm.out, NULL, out->view.at, channels, gemm.w.n / channels};
    AN_TRY(an_dense_arg(g, node->op, "bias", &o.bias));
    an_in_parallel(g->pool, an_view_count(&out->view) / width, (size_t)(groups * n), add_overlaps, &o);
    an_narrow(g, out);
    return ANNEAL_OK;
}

const an_handler an_convolving = {sizeof(conv_plan), compile, prepare, run_conv, false};
const an_handler an_deconvolving = {sizeof(conv_plan), compile, prepare, run_transposed, false};
