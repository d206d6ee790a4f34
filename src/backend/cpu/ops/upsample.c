/* upsample.c: upsample_bilinear and upsample_nearest_neighbor. */
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/node.h"
#include "backend/cpu/ops/core/parallel.h"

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

static const sample *list_samples(an_cpu_context *ctx, const an_op *op, int64_t in, int64_t out) {
    sample *samples = an_context_scratch_bytes(ctx, (size_t)out * sizeof *samples);
    if (!samples) return NULL;
    bool corners = an_arg_number(op, "align_corners", 1);
    bool centres = an_arg_number(op, "half_pixel_centers", !corners);
    double spacing = (double)in / (double)out;
    if (corners) spacing = out > 1 ? (double)(in - 1) / (double)(out - 1) : 0;
    for (int64_t i = 0; i < out && !an_stops_at(ctx->pace, (size_t)i); i++) {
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

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    const an_view *x = &an_cell_of(ctx, node->op, "x")->view, *out = &node->results->view;
    const int64_t *from = x->dims + x->rank - 2, *to = out->dims + out->rank - 2;
    scaler s = {
        .x = an_copy_laid_out(ctx, x, NULL),
        .out = out->at,
        .down = list_samples(ctx, node->op, from[0], to[0]),
        .across = list_samples(ctx, node->op, from[1], to[1]),
        .in_height = (size_t)from[0],
        .in_width = (size_t)from[1],
        .height = (size_t)to[0],
        .width = (size_t)to[1],
        .nearest = node->op->kind == AN_OP_UPSAMPLE_NEAREST_NEIGHBOR,
    };
    if (!s.x || !s.down || !s.across) return ANNEAL_NO_MEMORY;
    an_parallel_for(ctx->pool, an_view_count(out) / s.width, 8 * s.width, scale_rows, &s);
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_upsample = {
    .run = run,
};
