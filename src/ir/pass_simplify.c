#include "ir/pass_simplify.h"

#include "ir/builder.h"
#include "ir/geometry.h"

/* Whether every value of one type is a value of the other. */
static bool holds_all(an_dtype wide, an_dtype narrow) {
    if (wide == narrow || narrow == AN_BOOL) return true;
    if (wide == AN_FP32) return narrow == AN_FP16 || an_dtype_is_short(narrow);
    return wide == AN_INT32 && an_dtype_is_short(narrow);
}

/* A cast that loses nothing need not come before another. One that rounds must stay. */
static an_value *shorter_cast(an_builder *b, const an_op *op) {
    const an_op *inner = an_value_from(an_op_arg(op, "x"), AN_OP_CAST);
    an_value *source = inner ? an_op_arg(inner, "x") : NULL;
    if (!source || !holds_all(inner->results->type.dtype, source->type.dtype)) return NULL;
    return an_cast(b, source, op->results->type.dtype);
}

static an_value *shorter_transpose(an_builder *b, const an_op *op) {
    an_value *x = an_op_arg(op, "x");
    const an_op *inner = an_value_from(x, AN_OP_TRANSPOSE);
    int first[AN_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7}, second[AN_MAX_RANK];
    if (an_perm_of(op, second, NULL) != ANNEAL_OK || (inner && an_perm_of(inner, first, NULL) != ANNEAL_OK))
        return NULL;
    int64_t both[AN_MAX_RANK];
    bool moves = false;
    for (int i = 0; i < x->type.rank; i++) {
        both[i] = first[second[i]];
        moves |= both[i] != i;
    }
    if (inner) x = an_op_arg(inner, "x");
    if (!moves) return x;
    return inner ? AN_EMIT(b, AN_OP_TRANSPOSE, {"perm", an_ints(b, both, (size_t)x->type.rank)}, {"x", x}) : NULL;
}

static bool simplify(an_builder *b, an_op *op, void *user) {
    (void)user;
    const an_type *measured = op->kind == AN_OP_SHAPE ? &an_op_arg(op, "x")->type : NULL;
    an_value *simpler = NULL;
    if (op->kind == AN_OP_CAST) simpler = shorter_cast(b, op);
    if (op->kind == AN_OP_TRANSPOSE) simpler = shorter_transpose(b, op);
    if (measured && an_type_is_fixed(measured) && an_type_is_fixed(&op->results->type))
        simpler = an_ints(b, measured->dims, (size_t)measured->rank);
    if (simpler) an_define(b, op->results, simpler);
    return simpler != NULL;
}

an_code an_pass_simplify(an_func *func, an_error *error) { return an_rewrite(func, simplify, NULL, error); }

static void forget_symbols(an_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] < 0) type->dims[i] = AN_UNKNOWN;
}

static void forget_in_op(an_op *op, void *user) {
    (void)user;
    for (size_t i = 0; i < op->result_count; i++) forget_symbols(&op->results[i].type);
    for (const an_block *block = op->blocks; block; block = block->next)
        for (size_t i = 0; i < block->input_count; i++) forget_symbols(&block->inputs[i]->type);
}

void an_pass_forget_symbols(an_func *func) {
    for (size_t i = 0; i < func->input_count; i++) forget_symbols(&func->inputs[i]->type);
    an_each_op(func->ops, forget_in_op, NULL);
}
