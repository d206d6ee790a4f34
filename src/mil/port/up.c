#include "mil/port/up.h"

#include "ir/geometry.h"
#include "mil/port/operands.h"

bool an_port_has_no_negatives(const an_value *indices) {
    if (!an_dtype_is_signed(indices->type.dtype)) return true;
    if (!an_value_known(indices)) return false;
    for (int64_t i = 0; i < an_type_elements(&indices->type, 0); i++)
        if (!(an_value_number(indices, (size_t)i) >= 0)) return false;
    return true;
}

bool an_port_wrap_indices(an_builder *b, an_op *op, void *user) {
    (void)user;
    if (op->kind != AN_OP_GATHER && op->kind != AN_OP_GATHER_ALONG_AXIS) return false;
    an_value *indices = an_op_arg(op, "indices"), *x = an_op_arg(op, "x");
    if (an_port_has_no_negatives(indices)) return false;
    int axis;
    if (an_axis_of(op, "axis", 0, x->type.rank, &axis, &b->error) != ANNEAL_OK) return false;
    indices = an_cast(b, indices, AN_INT32);
    an_value *negative = AN_BINARY(b, LESS, indices, an_int(b, 0));
    an_value *wrapped = AN_BINARY(b, ADD, indices, an_axis_size(b, x, axis));
    an_port_set_arg(op, "indices", AN_EMIT(b, AN_OP_SELECT, {"a", wrapped}, {"b", indices}, {"cond", negative}));
    return false;
}
