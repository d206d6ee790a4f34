/* pad.c: pad, with a constant, by reflection or by repeating the edge. */
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/node.h"

/* Each axis in turn grows from what is there already, read backwards or over and over. */
static void extend_edges(const an_cpu_context *ctx, an_view box, const int64_t *before, const int64_t *after,
                         bool reflects) {
    for (int i = 0; i < box.rank; i++) {
        int64_t size = box.dims[i];
        an_view first = an_view_part(box, i, reflects ? before[i] : 0, before[i]);
        an_view last = an_view_part(box, i, size - 1 - reflects, after[i]);
        first.strides[i] = last.strides[i] = reflects ? -box.strides[i] : 0;
        an_copy_view(ctx, an_view_part(box, i, -before[i], before[i]), first);
        an_copy_view(ctx, an_view_part(box, i, size, after[i]), last);
        box = an_view_part(box, i, -before[i], before[i] + size + after[i]);
    }
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    const an_cell *x = an_cell_of(ctx, node->op, "x"), *filler = an_cell_of(ctx, node->op, "constant_val");
    int64_t before[AN_MAX_RANK], after[AN_MAX_RANK];
    AN_TRY(an_padding_of(node->op, before, after, ctx->error));
    const char *mode = an_arg_string(node->op, "mode", "constant");
    an_view box = node->results->view;
    if (strcmp(mode, "constant") == 0) {
        static const float zero = 0;
        box = an_copy_fill_border(ctx, box, before, &x->view, filler ? filler->view.at : &zero);
        an_copy_view(ctx, box, x->view);
        return ANNEAL_OK;
    }
    for (int i = 0; i < box.rank; i++) box = an_view_part(box, i, before[i], x->view.dims[i]);
    an_copy_view(ctx, box, x->view);
    extend_edges(ctx, box, before, after, strcmp(mode, "reflect") == 0);
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_pad = {
    .run = run,
    .rounding = AN_ROUNDS_NOTHING,
};
