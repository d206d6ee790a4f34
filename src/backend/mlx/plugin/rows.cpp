#include "backend/mlx/plugin/rows.hpp"

#include <cstring>

namespace {

/* The symbol that counts a value's rows, or 0 if its sizes are fixed. */
int64_t rows_of(const an_value *value) {
    const an_type &type = value->type;
    return type.rank > 0 && !type.state && type.dims[0] < 0 ? type.dims[0] : 0;
}

bool varies_only_in_rows(const an_value *value) {
    return rows_of(value) != AN_UNKNOWN && an_type_elements(&value->type, 1) >= 0;
}

bool works_along_rows(const an_op *op, int usual_axis) {
    const an_value *x = an_op_arg(op, "x");
    int axis = 0;
    return an_axis_of(op, "axis", usual_axis, x->type.rank, &axis, nullptr) != ANNEAL_OK || axis == 0;
}

bool picks_output_rows(const an_op *op) {
    if (op->kind != AN_OP_GATHER || !works_along_rows(op, 0)) return false;
    const an_value *indices = an_op_arg(op, "indices");
    bool by_rows_input = !indices->op && strcmp(indices->name, "rows") == 0;
    return by_rows_input && rows_of(an_op_arg(op, "x")) != rows_of(indices);
}

/* Some operations combine or reorder rows and still give as many, which their types do not show. */
bool mixes_rows(const an_op *op) {
    if (op->kind == AN_OP_SCALED_DOT_PRODUCT_ATTENTION) {
        const an_value *key = an_op_arg(op, "key");
        return rows_of(key) && key->type.rank == 2;
    }
    const an_value *x = an_op_arg(op, "x");
    if (!x || !rows_of(x)) return false;
    bool axes[AN_MAX_RANK];
    an_slice slice;
    switch (op->kind) {
    case AN_OP_SOFTMAX: return works_along_rows(op, -1);
    case AN_OP_CUMSUM:
    case AN_OP_GATHER:
    case AN_OP_GATHER_ALONG_AXIS: return works_along_rows(op, 0);
    case AN_OP_LAYER_NORM: return an_axes_of(op, x->type.rank, axes, nullptr) != ANNEAL_OK || axes[0];
    case AN_OP_L2_NORM: return x->type.rank <= 3;
    case AN_OP_SLICE_BY_INDEX: return an_slice_of(op, &slice, nullptr) != ANNEAL_OK || slice.step[0] != 1;
    case AN_OP_LSTM: return true;
    default: return false;
    }
}

} // namespace

bool acts_on_rows(const an_op *op) {
    if (op->result_count == 0) return true;
    if (picks_output_rows(op)) return true;
    int64_t rows = rows_of(op->results);
    for (size_t i = 0; i < op->result_count; i++)
        if (!varies_only_in_rows(&op->results[i]) || rows_of(&op->results[i]) != rows) return false;
    for (size_t i = 0; i < op->arg_count; i++) {
        const an_value *operand = op->args[i].value;
        if (rows_of(operand) && rows_of(operand) != rows) return false;
    }
    return !mixes_rows(op);
}
