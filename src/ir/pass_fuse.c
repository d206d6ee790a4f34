#include "ir/passes.h"

static bool fuse_swiglu(an_op *op, const char *gate_name, const char *up_name) {
    const an_op *silu = an_value_from(an_op_arg(op, gate_name), AN_OP_SILU);
    an_value *up = an_op_arg(op, up_name);
    if (!silu || up->type.rank == 0 || !an_type_equal(&silu->results[0].type, &up->type)) return false;
    op->kind = AN_OP_SWIGLU;
    op->args[0] = (an_arg){"gate", an_op_arg(silu, "x")};
    op->args[1] = (an_arg){"up", up};
    return true;
}

an_code an_pass_fuse(an_func *func, an_error *error) {
    (void)error;
    for (an_op *op = func->ops; op; op = op->next)
        if (op->kind == AN_OP_MUL && !fuse_swiglu(op, "x", "y")) fuse_swiglu(op, "y", "x");
    return ANNEAL_OK;
}
