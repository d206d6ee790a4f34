/* tile.c: tile. Each axis in turn, from the innermost, is repeated from what has been written so far. */
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/node.h"

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    const an_view *x = &an_cell_of(ctx, node->op, "x")->view, *out = &node->results->view;
    an_view done = *out;
    memcpy(done.dims, x->dims, sizeof done.dims);
    an_copy_view(ctx, done, *x);
    for (int i = out->rank; i-- > 0;) {
        int64_t times = out->dims[i] / x->dims[i];
        done.dims[i] = out->dims[i];
        an_view copies = an_view_split(done, i, times), first = an_view_part(copies, i, 0, 1);
        copies = an_view_part(copies, i, 1, times - 1);
        an_copy_view(ctx, copies, an_view_broadcast(&first, &copies));
    }
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_tile = {
    .run = run,
    .rounding = AN_ROUNDS_NOTHING,
};
