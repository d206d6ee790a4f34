#include "backend/cpu/ops/rows.h"

#include "backend/cpu/ops/core/copy.h"

static an_code choose_axes(const an_op *op, int rank, bool *chosen, an_error *error) {
    if (an_op_param(op->kind, "axes")) return an_axes_of(op, rank, chosen, error);
    if (an_op_param(op->kind, "axis")) {
        int axis;
        AN_TRY(an_axis_of(op, "axis", op->kind == AN_OP_CUMSUM ? 0 : -1, rank, &axis, error));
        for (int i = 0; i < rank; i++) chosen[i] = i == axis;
        return ANNEAL_OK;
    }
    /* l2_norm takes the last three axes, and instance_norm those after the channels. */
    int first = op->kind == AN_OP_L2_NORM ? rank - 3 : 2;
    for (int i = 0; i < rank; i++) chosen[i] = i >= first;
    return ANNEAL_OK;
}

an_code an_rows_prepare(an_cpu_context *ctx, const an_cpu_node *node, an_rows *rows) {
    const an_cell *x = an_cell_of(ctx, node->op, "x");
    *rows = (an_rows){.count = 1, .length = 1, .floats = an_cell_is_float(x)};
    bool chosen[AN_MAX_RANK];
    AN_TRY(choose_axes(node->op, x->view.rank, chosen, ctx->error));
    int placed = 0;
    for (int i = 0; i < x->view.rank; i++) {
        if (chosen[i]) continue;
        rows->order[placed++] = i;
        rows->count *= (size_t)x->view.dims[i];
    }
    for (int i = 0; i < x->view.rank; i++) {
        if (!chosen[i]) continue;
        rows->order[placed++] = i;
        rows->length *= (size_t)x->view.dims[i];
    }
    return ANNEAL_OK;
}

void an_rows_lay_out_results(const an_rows *rows, an_cpu_node *node) {
    for (size_t i = 0; i < node->op->result_count; i++) an_view_lay_out(&node->results[i].view, rows->order);
}

an_code an_rows_run(an_cpu_context *ctx, const an_cpu_node *node, an_rows *rows, an_parallel_fn work) {
    rows->out = node->results->view.at;
    rows->x = an_copy_laid_out(ctx, &an_cell_of(ctx, node->op, "x")->view, rows->order);
    if (!rows->x) return ANNEAL_NO_MEMORY;
    an_parallel_for(ctx->pool, rows->count, 3 * rows->length, work, node->plan);
    return ANNEAL_OK;
}

/* In eight chains, which the compiler can put side by side in a vector. */
static inline void add_eights(double sums[8], const float *x, size_t count, bool squares) {
    for (size_t i = 0; i < count; i += 8)
        for (size_t j = 0; j < 8; j++) sums[j] += (double)x[i + j] * (squares ? x[i + j] : 1);
}

static inline double sum_floats(an_pace pace, const float *x, size_t count, bool squares) {
    double sums[8] = {0};
    size_t whole = count / 8 * 8, at = 0;
    for (; whole - at > AN_STRETCH; at += AN_STRETCH) {
        if (an_stops_after(pace, AN_STRETCH)) return 0;
        add_eights(sums, x + at, AN_STRETCH, squares);
    }
    add_eights(sums, x + at, whole - at, squares);
    for (size_t i = whole; i < count; i++) sums[0] += (double)x[i] * (squares ? x[i] : 1);
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

double an_rows_sum(const an_rows *rows, an_pace pace, const float *x, bool squares) {
    /* Each call has a constant argument, so that the test of it leaves the inner loop. */
    if (rows->floats)
        return squares ? sum_floats(pace, x, rows->length, true) : sum_floats(pace, x, rows->length, false);
    double sum = 0;
    for (size_t i = 0; i < rows->length && !an_stops_at(pace, i); i++) {
        double number = an_rows_element(rows, x, i);
        sum += squares ? number * number : number;
    }
    return sum;
}
