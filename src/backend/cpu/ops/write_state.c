/* write_state.c: a state takes the memory of what is written to it. read_state is a view, like a reshape. */
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/node.h"

static an_code run_write_state(an_cpu_context *ctx, an_cpu_node *node) {
    an_cell *state = an_cell_of(ctx, node->op, "input");
    const an_cell *data = an_cell_of(ctx, node->op, "data");
    an_cell_release(ctx, state);
    if (an_view_is_laid_out(&data->view, NULL)) {
        an_cell_share(state, data, 0);
        return ANNEAL_OK;
    }
    AN_TRY(an_cell_allocate(ctx, state));
    an_copy_view(ctx, state->view, data->view);
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_write_state = {
    .run = run_write_state,
    .rounding = AN_ROUNDS_NOTHING,
};
