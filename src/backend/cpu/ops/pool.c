/* pool.c: max_pool and avg_pool. */
#include "backend/cpu/ops/window.h"

static an_code prepare(an_cpu_context *ctx, an_cpu_node *node) {
    an_view *out = &node->results->view;
    an_view_lay_out(out, an_window_channels_last(out->rank));
    return an_window_of(node->op, node->plan, ctx->error);
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    bool average = node->op->kind == AN_OP_AVG_POOL;
    an_window_sweep sweep = {
        .window = node->plan,
        .x = an_cell_of(ctx, node->op, "x")->view,
        .out = node->results->view,
        .taps = {.op = average ? AN_TAPS_SUM : AN_TAPS_MAX, .round = average && an_cell_is_half(node->results)},
        .average = average,
        .count_padding = !an_arg_number(node->op, "exclude_padding_from_average", 0),
    };
    return an_window_sweep_run(ctx, &sweep);
}

const an_cpu_op an_cpu_pool = {
    .plan_size = sizeof(an_window),
    .prepare = prepare,
    .run = run,
    .rounding = AN_ROUNDS_FP16_ITSELF,
};
