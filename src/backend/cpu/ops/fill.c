/* fill.c: operations that make elements from sizes and scalars: fill, fill_like, shape and range_1d. */
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/node.h"

static an_code run_fill(an_cpu_context *ctx, an_cpu_node *node) {
    static const float zero = 0;
    const an_cell *value = an_cell_of(ctx, node->op, "value");
    const an_view *out = &node->results->view;
    an_copy_view(ctx, *out, an_view_repeated(value ? value->view.at : &zero, out));
    return ANNEAL_OK;
}

static an_code run_shape(an_cpu_context *ctx, an_cpu_node *node) {
    const an_view *x = &an_cell_of(ctx, node->op, "x")->view;
    for (int i = 0; i < x->rank; i++) an_element_set(AN_INT32, node->results->view.at, (size_t)i, (double)x->dims[i]);
    return ANNEAL_OK;
}

static an_code run_range(an_cpu_context *ctx, an_cpu_node *node) {
    const an_cell *out = node->results;
    double start = an_arg_number(node->op, "start", 0), step = an_arg_number(node->op, "step", 0);
    for (int64_t i = 0; i < out->view.dims[0] && !an_stops_at(ctx->pace, (size_t)i); i++)
        an_element_set(an_cell_is_float(out) ? AN_FP32 : AN_INT32, out->view.at, (size_t)i, start + (double)i * step);
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_fill = {
    .run = run_fill,
    .rounding = AN_ROUNDS_NOTHING,
};

const an_cpu_op an_cpu_shape = {
    .run = run_shape,
    .rounding = AN_ROUNDS_NOTHING,
};

const an_cpu_op an_cpu_range = {
    .run = run_range,
};
