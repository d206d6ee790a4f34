/* slice_update.c */
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/node.h"

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    const an_view *out = &node->results->view, *update = &an_cell_of(ctx, node->op, "update")->view;
    an_slice slice;
    AN_TRY(an_slice_of(node->op, &slice, ctx->error));
    an_copy_view(ctx, *out, an_cell_of(ctx, node->op, "x")->view);
    an_view part = *update;
    part.at = out->at;
    for (int i = 0, axis = 0; i < out->rank; i++) {
        part.at += slice.start[i] * out->strides[i];
        if (!slice.squeezed[i]) part.strides[axis++] = out->strides[i] * (slice.count[i] > 1 ? slice.step[i] : 1);
    }
    an_copy_view(ctx, part, *update);
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_slice_update = {
    .run = run,
    .rounding = AN_ROUNDS_NOTHING,
};
