#include "ir/to_matmul.h"

#include "ir/geometry.h"

static an_value *matmul(an_builder *b, an_value *x, an_value *y, bool turn_y) {
    an_value *no = an_bool(b, false), *turn = turn_y ? an_bool(b, true) : no;
    return AN_EMIT(b, AN_OP_MATMUL, {"transpose_x", no}, {"transpose_y", turn}, {"x", x}, {"y", y});
}

static an_value *inverse_root_of_width(an_builder *b, an_value *query, an_dtype dtype) {
    int last = query->type.rank - 1;
    if (query->type.dims[last] > 0) return an_scalar(b, dtype, 1 / sqrt((double)query->type.dims[last]));
    an_value *width = an_cast(b, an_axis_size(b, query, last), dtype);
    return AN_EMIT(b, AN_OP_RSQRT, {"epsilon", an_scalar(b, dtype, 0)}, {"x", width});
}

/* The query is scaled, not the scores, so that fp16 has more room before they overflow. */
an_value *an_dot_attention_to_matmul(an_builder *b, const an_op *op, an_dtype dtype) {
    an_value *query = an_op_arg(op, "query"), *mask = an_op_arg(op, "attn_mask");
    an_value *scale = inverse_root_of_width(b, query, dtype);
    query = AN_BINARY(b, MUL, an_cast(b, query, dtype), scale);
    an_value *scores = matmul(b, query, an_cast(b, an_op_arg(op, "key"), dtype), true);
    if (mask && mask->type.dtype == AN_BOOL)
        scores = AN_EMIT(b, AN_OP_SELECT, {"a", scores}, {"b", an_scalar(b, dtype, -INFINITY)}, {"cond", mask});
    else if (mask)
        scores = AN_BINARY(b, ADD, scores, an_cast(b, mask, dtype));
    an_value *weights = AN_EMIT(b, AN_OP_SOFTMAX, {"axis", an_int(b, -1)}, {"x", scores});
    return an_cast(b, matmul(b, weights, an_cast(b, an_op_arg(op, "value"), dtype), false), op->results->type.dtype);
}

/* With the axis h moved in front, "chw,whu->chu" is a matmul for each h. */
an_value *an_einsum_to_matmul(an_builder *b, const an_op *op) {
    an_value *pair[2];
    if (!an_einsum_operands(op, pair)) return NULL;
    an_value *perm = pair[0]->type.rank == 4 ? AN_INTS(b, 0, 2, 1, 3) : AN_INTS(b, 1, 0, 2);
    for (int i = 0; i < 2; i++) pair[i] = AN_EMIT(b, AN_OP_TRANSPOSE, {"perm", perm}, {"x", pair[i]});
    return AN_EMIT(b, AN_OP_TRANSPOSE, {"perm", perm}, {"x", matmul(b, pair[0], pair[1], false)});
}
