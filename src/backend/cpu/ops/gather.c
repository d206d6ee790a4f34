/* gather.c: gather and gather_along_axis. MIL lets an index out of range give anything; here it is always an error. */
#include <inttypes.h>

#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/node.h"
#include "backend/cpu/ops/core/parallel.h"

/* x is [batches, outer, size, inner]. gather's indices are [batches, picks]; those of gather_along_axis have the
 * result's shape. */
typedef struct {
    const float *x;
    const int32_t *indices;
    float *out;
    size_t outer, size, inner, picks;
    bool along;
} gatherer;

static size_t position(const gatherer *c, size_t i) {
    return (size_t)(c->indices[i] < 0 ? c->indices[i] + (int64_t)c->size : c->indices[i]);
}

static void gather_rows(void *context, size_t row, size_t end, an_pace pace) {
    const gatherer *c = context;
    for (; row < end; row++) {
        size_t table = row / c->picks;
        const float *x = c->x + table * c->size * c->inner;
        float *out = c->out + row * c->inner;
        if (!c->along) x += position(c, table / c->outer * c->picks + row % c->picks) * c->inner;
        for (size_t at = 0, part; (part = an_stretch(pace, at, c->inner)); at += part) {
            if (!c->along) {
                memcpy(out + at, x + at, part * sizeof *out);
                continue;
            }
            for (size_t i = at; i < at + part; i++)
                memcpy(out + i, x + position(c, row * c->inner + i) * c->inner + i, sizeof *out);
        }
    }
}

static an_code check_indices(const an_cpu_context *ctx, const an_op *op, const gatherer *c, size_t count) {
    int64_t size = (int64_t)c->size, least = an_arg_number(op, "validate_indices", 0) ? 0 : -size;
    for (size_t i = 0; i < count && !an_stops_at(ctx->pace, i); i++)
        if (c->indices[i] < least || c->indices[i] >= size)
            return an_fail(ctx->error, ANNEAL_INVALID, "%s: the index %" PRId32 " is outside an axis of %" PRId64,
                           an_op_name(op), c->indices[i], size);
    return ANNEAL_OK;
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    const an_op *op = node->op;
    const an_view *x = &an_cell_of(ctx, op, "x")->view;
    const an_view *indices = &an_cell_of(ctx, op, "indices")->view;
    const an_view *out = &node->results->view;
    gatherer c = {.out = out->at, .outer = 1, .inner = 1, .picks = 1, .along = op->kind == AN_OP_GATHER_ALONG_AXIS};
    int axis;
    int batch = (int)an_arg_number(op, "batch_dims", 0);
    AN_TRY(an_axis_of(op, "axis", 0, x->rank, &axis, ctx->error));
    c.size = (size_t)x->dims[axis];
    for (int i = batch; i < axis; i++) c.outer *= (size_t)x->dims[i];
    for (int i = axis + 1; i < x->rank; i++) c.inner *= (size_t)x->dims[i];
    for (int i = batch; i < indices->rank; i++)
        if (!c.along || i == axis) c.picks *= (size_t)indices->dims[i];
    c.x = an_copy_laid_out(ctx, x, NULL);
    c.indices = (const void *)an_copy_laid_out(ctx, indices, NULL);
    if (!c.x || !c.indices) return ANNEAL_NO_MEMORY;
    AN_TRY(check_indices(ctx, op, &c, an_view_count(indices)));
    an_parallel_for(ctx->pool, an_view_count(out) / c.inner, c.inner + 16, gather_rows, &c);
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_gather = {
    .run = run,
    .rounding = AN_ROUNDS_NOTHING,
};
