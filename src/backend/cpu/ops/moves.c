/* moves.c: operations that put elements together, or make them. */
#include "backend/cpu/graph/graph.h"

static const float ZERO = 0;

/* Joining the channels of images keeps them last. */
static an_code prepare_join(an_graph *g, an_node *node) {
    const an_view *first = &an_cell_of(g, node->op, "values")->view;
    an_view *out = &an_result(g, node, 0)->view;
    if (first->rank == 4 && out->rank == 4 && first->dims[1] > 1 && first->strides[1] == 1)
        an_view_lay_out(out, (int[]){0, 2, 3, 1});
    return ANNEAL_OK;
}

static an_code run_join(an_graph *g, an_node *node) {
    const an_op *op = node->op;
    const an_view *out = &an_result(g, node, 0)->view;
    int axis;
    AN_TRY(an_axis_of(op, "axis", 0, out->rank, &axis, g->error));
    bool interleaves = an_arg_number(op, "interleave", 0);
    int64_t start = 0;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        if (strcmp(arg->name, "values") != 0) continue;
        an_view from = g->cells[arg->value->id]->view;
        if (from.rank < out->rank) { /* it gains the axis */
            from.dims[from.rank] = 1;
            from = an_view_split(from, axis, 1);
        }
        an_view to = an_view_part(*out, axis, start, from.dims[axis]);
        if (interleaves) to.strides[axis] *= out->dims[axis] / from.dims[axis];
        start += interleaves ? 1 : from.dims[axis];
        an_copy(g, to, from);
    }
    return ANNEAL_OK;
}

an_view an_fill_border(const an_graph *g, an_view whole, const int64_t *before, const an_view *inner,
                       const void *element) {
    for (int i = 0; i < whole.rank; i++) {
        if (inner->dims[i] == whole.dims[i]) continue;
        int64_t end = before[i] + inner->dims[i];
        an_view first = an_view_part(whole, i, 0, before[i]), last = an_view_part(whole, i, end, whole.dims[i] - end);
        an_copy(g, first, an_repeated(element, &first));
        an_copy(g, last, an_repeated(element, &last));
        whole = an_view_part(whole, i, before[i], inner->dims[i]);
    }
    return whole;
}

/* Each axis in turn grows from what is there already, read backwards or over and over. */
static void extend_edges(const an_graph *g, an_view box, const int64_t *before, const int64_t *after, bool reflects) {
    for (int i = 0; i < box.rank; i++) {
        int64_t size = box.dims[i];
        an_view first = an_view_part(box, i, reflects ? before[i] : 0, before[i]),
                last = an_view_part(box, i, size - 1 - reflects, after[i]);
        first.strides[i] = last.strides[i] = reflects ? -box.strides[i] : 0;
        an_copy(g, an_view_part(box, i, -before[i], before[i]), first);
        an_copy(g, an_view_part(box, i, size, after[i]), last);
        box = an_view_part(box, i, -before[i], before[i] + size + after[i]);
    }
}

static an_code run_pad(an_graph *g, an_node *node) {
    const an_cell *x = an_cell_of(g, node->op, "x"), *filler = an_cell_of(g, node->op, "constant_val");
    int64_t before[AN_MAX_RANK], after[AN_MAX_RANK];
    AN_TRY(an_padding_of(node->op, before, after, g->error));
    const char *mode = an_arg_string(node->op, "mode", "constant");
    an_view box = an_result(g, node, 0)->view;
    bool constant = strcmp(mode, "constant") == 0;
    if (constant) box = an_fill_border(g, box, before, &x->view, filler ? filler->view.at : &ZERO);
    for (int i = 0; !constant && i < box.rank; i++) box = an_view_part(box, i, before[i], x->view.dims[i]);
    an_copy(g, box, x->view);
    if (!constant) extend_edges(g, box, before, after, strcmp(mode, "reflect") == 0);
    return ANNEAL_OK;
}

static an_code run_tile(an_graph *g, an_node *node) {
    const an_view *x = &an_cell_of(g, node->op, "x")->view, *out = &an_result(g, node, 0)->view;
    an_view done = *out;
    memcpy(done.dims, x->dims, sizeof done.dims);
    an_copy(g, done, *x);
    for (int i = out->rank; i-- > 0;) {
        int64_t times = out->dims[i] / x->dims[i];
        done.dims[i] = out->dims[i];
        an_view copies = an_view_split(done, i, times), first = an_view_part(copies, i, 0, 1);
        copies = an_view_part(copies, i, 1, times - 1);
        an_copy(g, copies, an_view_broadcast(&first, &copies));
    }
    return ANNEAL_OK;
}

static an_code run_update(an_graph *g, an_node *node) {
    const an_view *out = &an_result(g, node, 0)->view, *update = &an_cell_of(g, node->op, "update")->view;
    an_slice slice;
    AN_TRY(an_slice_of(node->op, &slice, g->error));
    an_copy(g, *out, an_cell_of(g, node->op, "x")->view);
    an_view part = *update;
    part.at = out->at;
    for (int i = 0, axis = 0; i < out->rank; i++) {
        part.at += slice.start[i] * out->strides[i];
        if (!slice.squeezed[i]) part.strides[axis++] = out->strides[i] * (slice.count[i] > 1 ? slice.step[i] : 1);
    }
    an_copy(g, part, *update);
    return ANNEAL_OK;
}

static an_code run_fill(an_graph *g, an_node *node) {
    const an_cell *value = an_cell_of(g, node->op, "value");
    const an_view *out = &an_result(g, node, 0)->view;
    an_copy(g, *out, an_repeated(value ? value->view.at : &ZERO, out));
    return ANNEAL_OK;
}

static an_code run_shape(an_graph *g, an_node *node) {
    const an_view *x = &an_cell_of(g, node->op, "x")->view;
    for (int i = 0; i < x->rank; i++)
        an_element_set(AN_INT32, an_result(g, node, 0)->view.at, (size_t)i, (double)x->dims[i]);
    return ANNEAL_OK;
}

static an_code run_range(an_graph *g, an_node *node) {
    const an_cell *out = an_result(g, node, 0);
    double start = an_arg_number(node->op, "start", 0), step = an_arg_number(node->op, "step", 0);
    for (int64_t i = 0; i < out->view.dims[0] && !an_stops_at(g->pace, (size_t)i); i++)
        an_element_set(an_is_float(out) ? AN_FP32 : AN_INT32, out->view.at, (size_t)i, start + (double)i * step);
    an_narrow(g, out);
    return ANNEAL_OK;
}

const an_handler an_joining = {.prepare = prepare_join, .run = run_join};
const an_handler an_padding = {.run = run_pad};
const an_handler an_tiling = {.run = run_tile};
const an_handler an_updating = {.run = run_update};
const an_handler an_filling = {.run = run_fill};
const an_handler an_measuring = {.run = run_shape};
const an_handler an_ranging = {.run = run_range};
