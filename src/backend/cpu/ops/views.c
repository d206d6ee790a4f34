/* views.c: operations that give other strides over the same memory. */
#include "backend/cpu/ops/core/copy.h"
#include "backend/cpu/ops/core/nest.h"
#include "backend/cpu/ops/core/node.h"

typedef struct {
    const an_cell *source;
    ptrdiff_t offset;
    bool copies;
} view_plan;

static view_plan *start_plan(an_cpu_context *ctx, an_cpu_node *node) {
    view_plan *plan = node->plan;
    *plan = (view_plan){.source = an_cell_of(ctx, node->op, node->op->kind == AN_OP_READ_STATE ? "input" : "x")};
    return plan;
}

static an_code run_view(an_cpu_context *ctx, an_cpu_node *node) {
    const view_plan *plan = node->plan;
    an_cell *out = node->results;
    if (!plan->copies) {
        an_cell_share(out, plan->source, plan->offset);
        return ANNEAL_OK;
    }
    AN_TRY(an_cell_allocate(ctx, out));
    an_view dense = an_view_of(&plan->source->value->type);
    dense.at = out->view.at;
    an_copy_view(ctx, dense, plan->source->view);
    return ANNEAL_OK;
}

/* Strides can express a new shape if each of its axes lies within one run of evenly spaced elements. */
static an_code prepare_reshape(an_cpu_context *ctx, an_cpu_node *node) {
    view_plan *plan = start_plan(ctx, node);
    const an_view *from = &plan->source->view;
    an_view *to = &node->results->view;
    if (an_view_count(from) != an_view_count(to))
        return an_fail(ctx->error, ANNEAL_INVALID, "%s: an axis that it drops from %s is not 1", an_op_name(node->op),
                       an_type_format(&plan->source->value->type).text);
    an_nest runs = {0};
    for (int i = 0; i < from->rank; i++) an_nest_add(&runs, from->dims[i], from->strides[i], 0, 0);
    int64_t left = 1, stride = 1;
    int run = runs.depth;
    for (int i = to->rank; i-- > 0;) {
        if (left == 1 && to->dims[i] != 1) {
            run--;
            left = runs.counts[run];
            stride = runs.strides[run][0];
        }
        if (left % to->dims[i] != 0) {
            plan->copies = true;
            an_view_lay_out(to, NULL);
            break;
        }
        to->strides[i] = stride;
        stride *= to->dims[i];
        left /= to->dims[i];
    }
    return ANNEAL_OK;
}

static an_code prepare_transpose(an_cpu_context *ctx, an_cpu_node *node) {
    const an_view *from = &start_plan(ctx, node)->source->view;
    int perm[AN_MAX_RANK];
    AN_TRY(an_perm_of(node->op, perm, ctx->error));
    for (int i = 0; i < from->rank; i++) node->results->view.strides[i] = from->strides[perm[i]];
    return ANNEAL_OK;
}

static an_code prepare_slice(an_cpu_context *ctx, an_cpu_node *node) {
    view_plan *plan = start_plan(ctx, node);
    const an_view *from = &plan->source->view;
    an_slice slice;
    AN_TRY(an_slice_of(node->op, &slice, ctx->error));
    for (int i = 0, axis = 0; i < from->rank; i++) {
        plan->offset += slice.start[i] * from->strides[i];
        if (!slice.squeezed[i])
            node->results->view.strides[axis++] = from->strides[i] * (slice.count[i] > 1 ? slice.step[i] : 1);
    }
    return ANNEAL_OK;
}

static an_code run_split(an_cpu_context *ctx, an_cpu_node *node) {
    const an_cell *x = an_cell_of(ctx, node->op, "x");
    int axis;
    AN_TRY(an_axis_of(node->op, "axis", 0, x->view.rank, &axis, ctx->error));
    int64_t start = 0;
    for (size_t i = 0; i < node->op->result_count; i++) {
        an_cell *part = &node->results[i];
        part->view = an_view_part(x->view, axis, start, part->view.dims[axis]);
        part->chunk = an_heap_share(x->chunk);
        start += part->view.dims[axis];
    }
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_reshape = {
    .plan_size = sizeof(view_plan),
    .prepare = prepare_reshape,
    .run = run_view,
    .allocates = true,
    .rounding = AN_ROUNDS_NOTHING,
};

const an_cpu_op an_cpu_transpose = {
    .plan_size = sizeof(view_plan),
    .prepare = prepare_transpose,
    .run = run_view,
    .allocates = true,
    .rounding = AN_ROUNDS_NOTHING,
};

const an_cpu_op an_cpu_slice = {
    .plan_size = sizeof(view_plan),
    .prepare = prepare_slice,
    .run = run_view,
    .allocates = true,
    .rounding = AN_ROUNDS_NOTHING,
};

const an_cpu_op an_cpu_split = {
    .run = run_split,
    .allocates = true,
    .rounding = AN_ROUNDS_NOTHING,
};
