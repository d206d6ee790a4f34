#include "ir/pass_fuse.h"

#include "ir/builder.h"
#include "ir/geometry.h"

static an_value *fuse_swiglu(an_builder *b, const an_op *op, const char *gate_name, const char *up_name) {
    const an_op *silu = an_value_from(an_op_arg(op, gate_name), AN_OP_SILU);
    an_value *gate = silu ? an_op_arg(silu, "x") : NULL, *up = an_op_arg(op, up_name);
    if (!gate || up->type.rank == 0 || !an_type_equal(&gate->type, &up->type)) return NULL;
    for (int i = 0; i < up->type.rank; i++)
        if (up->type.dims[i] == AN_UNKNOWN) return NULL; /* they may yet broadcast */
    return AN_EMIT(b, AN_OP_SWIGLU, {"gate", gate}, {"up", up});
}

static an_value *fuse_clip(an_builder *b, const an_op *op) {
    const an_op *relu = an_value_from(an_op_arg(op, "x"), AN_OP_RELU);
    double low = an_arg_number(op, "alpha", NAN);
    if (!relu || isnan(low)) return NULL;
    return AN_EMIT(b, AN_OP_CLIP, {"alpha", an_scalar(b, op->results->type.dtype, fmax(low, 0))},
                   {"beta", an_op_arg(op, "beta")}, {"x", an_op_arg(relu, "x")});
}

/* What the value was before its last two axes were swapped, if that is how it came about. */
static an_value *before_turning(const an_value *value) {
    const an_op *op = an_value_from(value, AN_OP_TRANSPOSE);
    int perm[AN_MAX_RANK], rank = value->type.rank;
    if (!op || rank < 2 || an_perm_of(op, perm, NULL) != ANNEAL_OK) return NULL;
    for (int i = 0; i < rank - 2; i++)
        if (perm[i] != i) return NULL;
    return perm[rank - 1] == rank - 2 ? an_op_arg(op, "x") : NULL;
}

static an_value *fuse_matmul(an_builder *b, const an_op *op) {
    an_value *x = an_op_arg(op, "x"), *y = an_op_arg(op, "y");
    an_value *plain_x = before_turning(x), *plain_y = before_turning(y);
    if ((!plain_x && !plain_y) || x->type.dtype != y->type.dtype) return NULL;
    an_value *turn_x = an_bool(b, (plain_x != NULL) != (an_arg_number(op, "transpose_x", 0) != 0));
    an_value *turn_y = an_bool(b, (plain_y != NULL) != (an_arg_number(op, "transpose_y", 0) != 0));
    return AN_EMIT(b, AN_OP_MATMUL, {"transpose_x", turn_x}, {"transpose_y", turn_y}, {"x", plain_x ? plain_x : x},
                   {"y", plain_y ? plain_y : y});
}

static bool fuse(an_builder *b, an_op *op, void *user) {
    (void)user;
    an_value *fused = NULL;
    if (op->kind == AN_OP_MUL) fused = fuse_swiglu(b, op, "x", "y");
    if (op->kind == AN_OP_MUL && !fused) fused = fuse_swiglu(b, op, "y", "x");
    if (op->kind == AN_OP_CLIP) fused = fuse_clip(b, op);
    if (op->kind == AN_OP_MATMUL) fused = fuse_matmul(b, op);
    if (fused) an_define(b, op->results, fused);
    return fused != NULL;
}

an_code an_pass_fuse(an_func *func, an_error *error) { return an_rewrite(func, fuse, NULL, error); }
