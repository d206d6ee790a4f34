/* image.c: pools and upsampling. */
#include "backend/cpu/ops/image.h"

const int *an_channels_last(int rank) {
    static const int orders[AN_MAX_SPATIAL][2 + AN_MAX_SPATIAL] = {{0, 2, 1}, {0, 2, 3, 1}, {0, 2, 3, 4, 1}};
    return orders[rank - 3];
}

an_code an_gather_channels(an_graph *g, an_view *x) {
    if (x->strides[1] == 1 || x->dims[1] == 1) return ANNEAL_OK;
    x->at = (float *)an_laid_out(g, x, an_channels_last(x->rank));
    an_view_lay_out(x, an_channels_last(x->rank));
    return x->at ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

/* ---- Windows ---- */

typedef struct {
    const an_tensor_kernels *kernels;
    const an_sweep *sweep;
    bool long_windows;
} sweeper;

/* Narrows `taps` to the part of the window that lies inside the input on one axis. Gives the positions to divide by. */
static int64_t clip_window(const an_sweep *s, int axis, int64_t position, an_taps *taps) {
    const an_window *w = s->window;
    int64_t start = position * w->stride[axis] - w->before[axis], dilation = w->dilation[axis];
    int64_t first = start < 0 ? (dilation - 1 - start) / dilation : 0, end = w->kernel[axis];
    if (start + (end - 1) * dilation >= w->in[axis])
        end = start < w->in[axis] ? (w->in[axis] - 1 - start) / dilation + 1 : 0;
    taps->count[axis] = end > first ? (size_t)(end - first) : 0;
    if (end > first) taps->x += (start + first * dilation) * s->x.strides[2 + axis];
    if (end > first && taps->w) taps->w += first * taps->w_step[axis];
    int64_t padded = w->in[axis] + w->after[axis] - start;
    return !s->count_padding ? (int64_t)taps->count[axis] : padded < w->kernel[axis] ? padded : w->kernel[axis];
}

static void sweep_pixels(void *context, size_t pixel, size_t end, an_pace pace) {
    const sweeper *c = context;
    const an_sweep *s = c->sweep;
    an_taps taps = s->taps;
    for (; pixel < end; pixel++) {
        taps.x = s->taps.x;
        taps.w = s->taps.w;
        size_t rest = pixel;
        int64_t positions = 1;
        for (int axis = s->window->axes; axis-- > 0; rest /= (size_t)s->window->out[axis])
            positions *= clip_window(s, axis, (int64_t)(rest % (size_t)s->window->out[axis]), &taps);
        taps.x += (ptrdiff_t)rest * s->x.strides[0];
        taps.factor = s->average && positions > 0 ? 1 / (float)positions : 1;
        if (c->long_windows)
            c->kernels->long_taps(s->out.at + pixel * taps.channels, &taps, pace);
        else
            c->kernels->taps(s->out.at + pixel * taps.channels, &taps);
    }
}

an_code an_sweep_windows(an_graph *g, an_sweep *s) {
    AN_TRY(an_gather_channels(g, &s->x));
    size_t channels = s->taps.channels = (size_t)s->x.dims[1], cost = channels;
    for (int axis = AN_MAX_SPATIAL; axis-- > 0;) {
        s->taps.count[axis] = 1;
        if (axis >= s->window->axes) continue;
        s->taps.x_step[axis] = s->x.strides[2 + axis] * s->window->dilation[axis];
        s->taps.w_step[axis] = (ptrdiff_t)cost;
        /* A pool has no weights, and its window may be far larger than its input. */
        cost *= s->taps.w ? (size_t)s->window->kernel[axis]
                          : an_min((size_t)s->window->kernel[axis], (size_t)s->window->in[axis]);
    }
    s->taps.x = s->x.at;
    an_in_parallel(g->pool, an_view_count(&s->out) / channels, cost, sweep_pixels,
                   &(sweeper){g->kernels->tensor, s, cost > AN_WORK_A_LOOK});
    return ANNEAL_OK;
}

static an_code prepare_pool(an_graph *g, an_node *node) {
    an_view *out = &an_result(g, node, 0)->view;
    an_view_lay_out(out, an_channels_last(out->rank));
    return an_window_of(node->op, node->plan, g->error);
}

static an_code run_pool(an_graph *g, an_node *node) {
    const an_cell *out = an_result(g, node, 0);
    bool average = node->op->kind == AN_OP_AVG_POOL;
    an_sweep sweep = {node->plan, an_cell_of(g, node->op, "x")->view,
                      out->view,  {.op = average ? AN_TAPS_SUM : AN_TAPS_MAX, .round = average && an_is_half(out)},
                      average,    !an_arg_number(node->op, "exclude_padding_from_average", 0)};
    return an_sweep_windows(g, &sweep);
}

/* ---- Upsampling ---- */

/* An output position lies between two input positions, `weight` of the way to the second. */
typedef struct {
    int32_t first, second;
    float weight;
} sample;

typedef struct {
    const float *x;
    float *out;
    const sample *down, *across;
    size_t in_height, in_width, height, width;
    bool nearest;
} scaler;

static const sample *list_samples(an_graph *g, const an_op *op, int64_t in, int64_t out) {
    sample *samples = (void *)an_scratch(g, (size_t)out * sizeof *samples / sizeof(float));
    bool corners = an_arg_number(op, "align_corners", 1), centres = an_arg_number(op, "half_pixel_centers", !corners);
    double spacing = !corners ? (double)in / (double)out : out > 1 ? (double)(in - 1) / (double)(out - 1) : 0;
    for (int64_t i = 0; samples && i < out && !an_stops_at(g->pace, (size_t)i); i++) {
        double at = fmin(fmax((double)i * spacing + (centres ? spacing / 2 - 0.5 : 0), 0), (double)(in - 1));
        int32_t first = (int32_t)(op->kind == AN_OP_UPSAMPLE_NEAREST_NEIGHBOR ? i * in / out : (int64_t)at);
        samples[i] = (sample){first, first + (first + 1 < in), (float)(at - first)};
    }
    return samples;
}

static float between(float first, float second, float weight) {
    return weight ? first * (1 - weight) + second * weight : first;
}

static void scale_rows(void *context, size_t row, size_t end, an_pace pace) {
    const scaler *s = context;
    for (; row < end; row++) {
        sample y = s->down[row % s->height];
        const float *plane = s->x + row / s->height * s->in_height * s->in_width;
        const float *upper = plane + (size_t)y.first * s->in_width, *lower = plane + (size_t)y.second * s->in_width;
        for (size_t at = 0, part; (part = an_stretch(pace, at, s->width)); at += part)
            for (size_t i = at; i < at + part; i++) {
                sample x = s->across[i];
                s->out[row * s->width + i] =
                    s->nearest ? upper[x.first]
                               : between(between(upper[x.first], upper[x.second], x.weight),
                                         between(lower[x.first], lower[x.second], x.weight), y.weight);
            }
    }
}

static an_code run_upsample(an_graph *g, an_node *node) {
    const an_view *x = &an_cell_of(g, node->op, "x")->view, *out = &an_result(g, node, 0)->view;
    const int64_t *from = x->dims + x->rank - 2, *to = out->dims + out->rank - 2;
    scaler s = {an_laid_out(g, x, NULL),
                out->at,
                list_samples(g, node->op, from[0], to[0]),
                list_samples(g, node->op, from[1], to[1]),
                (size_t)from[0],
                (size_t)from[1],
                (size_t)to[0],
                (size_t)to[1],
                node->op->kind == AN_OP_UPSAMPLE_NEAREST_NEIGHBOR};
    if (!s.x || !s.down || !s.across) return ANNEAL_NO_MEMORY;
    an_in_parallel(g->pool, an_view_count(out) / s.width, 8 * s.width, scale_rows, &s);
    an_narrow(g, an_result(g, node, 0));
    return ANNEAL_OK;
}

const an_handler an_pooling = {sizeof(an_window), NULL, prepare_pool, run_pool, false};
const an_handler an_upsampling = {.run = run_upsample};
