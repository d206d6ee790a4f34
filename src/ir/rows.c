#include "ir/rows.h"

#include "ir/geometry.h"

static bool has_these_rows(const an_value *value, int64_t rows) {
    return an_type_has_rows(&value->type) && value->type.dims[0] == rows;
}

static bool types_keep_rows(const an_op *op) {
    if (op->result_count == 0) return false;
    int64_t rows = op->results->type.dims[0];
    for (size_t i = 0; i < op->result_count; i++)
        if (!has_these_rows(&op->results[i], rows)) return false;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        if (an_value_is_constant(arg->value)) continue;
        bool decides_sizes = an_op_param(op->kind, arg->name)->flags & AN_SIZES;
        if (decides_sizes || !has_these_rows(arg->value, rows)) return false;
    }
    return true;
}

static bool axis_is_first(const an_op *op, const an_value *x, int otherwise) {
    int axis;
    return an_axis_of(op, "axis", otherwise, x->type.rank, &axis, NULL) != ANNEAL_OK || axis == 0;
}

static bool axes_hold_first(const an_op *op, const an_value *x) {
    bool chosen[AN_MAX_RANK];
    return an_axes_of(op, x->type.rank, chosen, NULL) != ANNEAL_OK || chosen[0];
}

static bool updates_some_rows(const an_op *op) {
    an_slice slice;
    return an_slice_of(op, &slice, NULL) != ANNEAL_OK || !an_dim_is_symbol(slice.count[0]);
}

/* Most operations that work along the first axis change its size, so their types give them away. These do not. */
static bool works_across_rows(const an_op *op) {
    const an_value *x = an_op_arg(op, "x");
    switch (op->kind) {
    case AN_OP_SOFTMAX: return axis_is_first(op, x, -1);
    case AN_OP_CUMSUM: return axis_is_first(op, x, 0);
    case AN_OP_GATHER:
    case AN_OP_GATHER_ALONG_AXIS: return !an_value_is_constant(x) && axis_is_first(op, x, 0);
    case AN_OP_LAYER_NORM: return axes_hold_first(op, x);
    case AN_OP_L2_NORM: return x->type.rank == 3;
    case AN_OP_RMS_NORM: return x->type.rank == 1;
    case AN_OP_SLICE_UPDATE: return updates_some_rows(op);
    case AN_OP_SQUEEZE: return !an_op_arg(op, "axes"); /* it would take the first axis too, when there is one row */
    default: return false;
    }
}

bool an_op_acts_on_rows(const an_op *op, an_error *why_not) {
    if (!an_op_is(op->kind, AN_ELEMENTWISE | AN_ROWWISE) || works_across_rows(op))
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "it does not act on each token's row alone");
    else if (!types_keep_rows(op))
        an_error_set(why_not, ANNEAL_UNSUPPORTED,
                     "its results, and its operands that are not constants, must have a row for each token");
    else
        return true;
    return false;
}
