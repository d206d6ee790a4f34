#include "backend/cpu/ops/window.h"

#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/parallel.h"

const int *an_window_channels_last(int rank) {
    static const int orders[AN_MAX_SPATIAL][2 + AN_MAX_SPATIAL] = {{0, 2, 1}, {0, 2, 3, 1}, {0, 2, 3, 4, 1}};
    return orders[rank - 3];
}

an_code an_window_gather_channels(an_cpu_context *ctx, an_view *x) {
    if (x->strides[1] == 1 || x->dims[1] == 1) return ANNEAL_OK;
    x->at = (float *)an_copy_laid_out(ctx, x, an_window_channels_last(x->rank));
    an_view_lay_out(x, an_window_channels_last(x->rank));
    return x->at ? ANNEAL_OK : ANNEAL_NO_MEMORY;
}

typedef struct {
    const an_tensor_kernels *kernels;
    const an_window_sweep *sweep;
    bool long_windows;
} sweeper;

/* Narrows `taps` to the part of the window that lies inside the input on one axis. Gives the positions to divide by. */
static int64_t clip_window(const an_window_sweep *s, int axis, int64_t position, an_taps *taps) {
    const an_window *w = s->window;
    int64_t start = position * w->stride[axis] - w->before[axis], dilation = w->dilation[axis];
    int64_t first = start < 0 ? (dilation - 1 - start) / dilation : 0, end = w->kernel[axis];
    if (start + (end - 1) * dilation >= w->in[axis])
        end = start < w->in[axis] ? (w->in[axis] - 1 - start) / dilation + 1 : 0;
    taps->count[axis] = end > first ? (size_t)(end - first) : 0;
    if (end > first) {
        taps->x += (start + first * dilation) * s->x.strides[2 + axis];
        if (taps->w) taps->w += first * taps->w_step[axis];
    }
    if (!s->count_padding) return (int64_t)taps->count[axis];
    int64_t padded = w->in[axis] + w->after[axis] - start;
    return padded < w->kernel[axis] ? padded : w->kernel[axis];
}

static void sweep_pixels(void *context, size_t pixel, size_t end, an_pace pace) {
    const sweeper *c = context;
    const an_window_sweep *s = c->sweep;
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

an_code an_window_sweep_run(an_cpu_context *ctx, an_window_sweep *s) {
    AN_TRY(an_window_gather_channels(ctx, &s->x));
    size_t channels = (size_t)s->x.dims[1];
    size_t cost = channels;
    s->taps.channels = channels;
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
    an_parallel_for(ctx->pool, an_view_count(&s->out) / channels, cost, sweep_pixels,
                    &(sweeper){ctx->kernels->tensor, s, cost > AN_WATCH_INTERVAL});
    return ANNEAL_OK;
}
