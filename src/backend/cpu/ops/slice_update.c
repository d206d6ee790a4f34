/* slice_update.c: writes into x itself when nothing else will read it, so a KV cache costs only each token's slice. */
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/node.h"
#include "backend/cpu/ops/core/undo.h"

/* The part of `whole` that the slice names, with the sizes of the update. */
static an_view slice_of(const an_view *whole, const an_slice *slice, const an_view *update) {
    an_view part = *update;
    part.at = whole->at;
    int axis = 0;
    for (int i = 0; i < whole->rank; i++) {
        part.at += slice->start[i] * whole->strides[i];
        if (!slice->squeezed[i]) part.strides[axis++] = whole->strides[i] * (slice->count[i] > 1 ? slice->step[i] : 1);
    }
    return part;
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    an_cell *out = node->results;
    const an_cell *x = an_cell_of(ctx, node->op, "x");
    const an_cell *update = an_cell_of(ctx, node->op, "update");
    an_slice slice;
    AN_TRY(an_slice_of(node->op, &slice, ctx->error));
    bool in_place = x != update && an_cpu_node_reads_last(node, x) && an_view_is_laid_out(&x->view, NULL) &&
                    an_undo_allows(x, an_view_count(&update->view));
    if (in_place) {
        an_view part = slice_of(&x->view, &slice, &update->view);
        AN_TRY(an_undo_save(ctx, x, &part));
        an_cell_share(out, x, 0);
    } else {
        AN_TRY(an_cell_allocate(ctx, out));
        an_copy_view(ctx, out->view, x->view);
    }
    an_copy_view(ctx, slice_of(&out->view, &slice, &update->view), update->view);
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_slice_update = {
    .run = run,
    .allocates = true,
    .rounding = AN_ROUNDS_NOTHING,
};
