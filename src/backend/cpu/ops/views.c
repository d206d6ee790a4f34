/* views.c: operations that give other strides over the same memory, and states, which are never changed in place. */
#include "backend/cpu/graph/graph.h"

typedef struct {
    const an_cell *source;
    ptrdiff_t offset;
    bool copies;
} view_plan;

static view_plan *start_plan(an_graph *g, an_node *node) {
    view_plan *plan = node->plan;
    *plan = (view_plan){.source = an_cell_of(g, node->op, node->op->kind == AN_OP_READ_STATE ? "input" : "x")};
    return plan;
}

static an_code run_view(an_graph *g, an_node *node) {
    const view_plan *plan = node->plan;
    an_cell *out = an_result(g, node, 0);
    if (!plan->copies) {
        an_share(out, plan->source, plan->offset);
        return ANNEAL_OK;
    }
    AN_TRY(an_allocate(g, out));
    an_view dense = an_view_of(&plan->source->value->type);
    dense.at = out->view.at;
    an_copy(g, dense, plan->source->view);
    return ANNEAL_OK;
}

/* Strides can express a new shape if each of its axes lies within one run of evenly spaced elements. */
static an_code prepare_reshape(an_graph *g, an_node *node) {
    view_plan *plan = start_plan(g, node);
    const an_view *from = &plan->source->view;
    an_view *to = &an_result(g, node, 0)->view;
    if (an_view_count(from) != an_view_count(to))
        return an_fail(g->error, ANNEAL_INVALID, "%s: an axis that it drops from %s is not 1", an_op_name(node->op),
                       an_type_format(&plan->source->value->type).text);
    an_nest runs = {0};
    for (int i = 0; i < from->rank; i++) an_nest_add(&runs, from->dims[i], from->strides[i], 0, 0);
    int64_t left = 1, stride = 1;
    for (int i = to->rank, run = runs.depth; i-- > 0 && !plan->copies;) {
        if (left == 1 && to->dims[i] != 1) {
            left = runs.counts[--run];
            stride = runs.strides[run][0];
        }
        plan->copies = left % to->dims[i] != 0;
        to->strides[i] = stride;
        stride *= to->dims[i];
        left /= to->dims[i];
    }
    if (plan->copies) an_view_lay_out(to, NULL);
    return ANNEAL_OK;
}

static an_code prepare_transpose(an_graph *g, an_node *node) {
    const an_view *from = &start_plan(g, node)->source->view;
    int perm[AN_MAX_RANK];
    AN_TRY(an_perm_of(node->op, perm, g->error));
    for (int i = 0; i < from->rank; i++) an_result(g, node, 0)->view.strides[i] = from->strides[perm[i]];
    return ANNEAL_OK;
}

static an_code prepare_slice(an_graph *g, an_node *node) {
    view_plan *plan = start_plan(g, node);
    const an_view *from = &plan->source->view;
    an_slice slice;
    AN_TRY(an_slice_of(node->op, &slice, g->error));
    for (int i = 0, axis = 0; i < from->rank; i++) {
        plan->offset += slice.start[i] * from->strides[i];
        if (!slice.squeezed[i])
            an_result(g, node, 0)->view.strides[axis++] = from->strides[i] * (slice.count[i] > 1 ? slice.step[i] : 1);
    }
    return ANNEAL_OK;
}

static an_code run_split(an_graph *g, an_node *node) {
    const an_cell *x = an_cell_of(g, node->op, "x");
    int axis;
    AN_TRY(an_axis_of(node->op, "axis", 0, x->view.rank, &axis, g->error));
    int64_t start = 0;
    for (size_t i = 0; i < node->op->result_count; i++) {
        an_cell *part = an_result(g, node, i);
        part->view = an_view_part(x->view, axis, start, part->view.dims[axis]);
        part->chunk = an_chunk_share(x->chunk);
        start += part->view.dims[axis];
    }
    return ANNEAL_OK;
}

static an_code run_write_state(an_graph *g, an_node *node) {
    an_cell *state = an_cell_of(g, node->op, "input");
    const an_cell *data = an_cell_of(g, node->op, "data");
    an_release(g, state);
    if (an_view_is_laid_out(&data->view, NULL)) {
        an_share(state, data, 0);
        return ANNEAL_OK;
    }
    AN_TRY(an_allocate(g, state));
    an_copy(g, state->view, data->view);
    return ANNEAL_OK;
}

const an_handler an_reshaping = {sizeof(view_plan), NULL, prepare_reshape, run_view, true};
const an_handler an_transposing = {sizeof(view_plan), NULL, prepare_transpose, run_view, true};
const an_handler an_slicing = {sizeof(view_plan), NULL, prepare_slice, run_view, true};
const an_handler an_splitting = {.run = run_split, .finds_memory = true};
const an_handler an_writing_state = {.run = run_write_state};
