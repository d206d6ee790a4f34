/* concat.c: concat and stack. */
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/node.h"

/* Joining the channels of images keeps them last. */
static an_code prepare(an_cpu_context *ctx, an_cpu_node *node) {
    const an_view *first = &an_cell_of(ctx, node->op, "values")->view;
    an_view *out = &node->results->view;
    if (first->rank == 4 && out->rank == 4 && first->dims[1] > 1 && first->strides[1] == 1)
        an_view_lay_out(out, (int[]){0, 2, 3, 1});
    return ANNEAL_OK;
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    const an_op *op = node->op;
    const an_view *out = &node->results->view;
    int axis;
    AN_TRY(an_axis_of(op, "axis", 0, out->rank, &axis, ctx->error));
    bool interleaves = an_arg_number(op, "interleave", 0);
    int64_t start = 0;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        if (strcmp(arg->name, "values") != 0) continue;
        an_view from = ctx->cells[arg->value->id]->view;
        if (from.rank < out->rank) { /* it gains the axis */
            from.dims[from.rank] = 1;
            from = an_view_split(from, axis, 1);
        }
        an_view to = an_view_part(*out, axis, start, from.dims[axis]);
        if (interleaves) to.strides[axis] *= out->dims[axis] / from.dims[axis];
        start += interleaves ? 1 : from.dims[axis];
        an_copy_view(ctx, to, from);
    }
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_concat = {
    .prepare = prepare,
    .run = run,
    .rounding = AN_ROUNDS_NOTHING,
};
