#include "mil/port/operands.h"

void an_port_drop_arg(an_op *op, const char *name) {
    size_t kept = 0;
    for (size_t i = 0; i < op->arg_count; i++)
        if (strcmp(op->args[i].name, name) != 0) op->args[kept++] = op->args[i];
    op->arg_count = kept;
}

void an_port_set_arg(an_op *op, const char *name, an_value *value) {
    if (!value) return;
    for (size_t i = 0; i < op->arg_count; i++)
        if (strcmp(op->args[i].name, name) == 0) op->args[i].value = value;
}

an_value *an_port_along_axis(an_builder *b, an_value *value, int axis, int rank) {
    if (!value || value->type.rank == 0 || axis == rank - 1) return value;
    int64_t shape[AN_MAX_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
    return AN_EMIT(b, AN_OP_RESHAPE, {"shape", an_ints(b, shape, (size_t)(rank - axis))}, {"x", value});
}
