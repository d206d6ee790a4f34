/* elementwise.c: type rules for operations that keep or broadcast their operands' shapes. */
#include "ir/rules/rules.h"

static an_code broadcast_pair(const an_op *op, const char *first, const char *second, an_type *result,
                              an_error *error) {
    *result = *an_type_of(op, first);
    const an_type *other = an_type_of(op, second);
    bool same_kind = other->dtype == result->dtype;
    if (same_kind && an_type_broadcast(result, other)) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s is %s, expected %s %s, which is %s", second, an_type_format(other).text,
                   same_kind ? "a shape that broadcasts with" : "the element type of", first,
                   an_type_format(an_type_of(op, first)).text);
}

AN_TYPE_RULE(like_x) {
    *result = *an_type_of(op, "x");
    if (op->kind != AN_OP_CLIP) return ANNEAL_OK;
    AN_TRY(an_expect(an_type_of(op, "alpha")->dtype == result->dtype, op, "alpha", "x's element type", error));
    return an_expect(an_type_of(op, "beta")->dtype == result->dtype, op, "beta", "x's element type", error);
}

AN_TYPE_RULE(broadcast) { return broadcast_pair(op, "x", "y", result, error); }

AN_TYPE_RULE(compare) {
    AN_TRY(broadcast_pair(op, "x", "y", result, error));
    result->dtype = AN_BOOL;
    return ANNEAL_OK;
}

AN_TYPE_RULE(select) {
    AN_TRY(broadcast_pair(op, "a", "b", result, error));
    return an_expect(an_type_broadcast(result, an_type_of(op, "cond")), op, "cond",
                     "a shape that broadcasts with a and b", error);
}

AN_TYPE_RULE(cast) {
    *result = *an_type_of(op, "x");
    result->dtype = an_arg_dtype(op, "dtype", AN_FP32);
    return ANNEAL_OK;
}

static an_code check_quantization(const an_op *op, an_dtype integers, an_error *error) {
    const an_value *zero = an_op_arg(op, "zero_point");
    AN_TRY(an_expect(!zero || zero->type.dtype == integers, op, "zero_point", an_dtype_name(integers), error));
    AN_TRY(an_expect_per_axis(op, "zero_point", an_type_of(op, "input"), error));
    return an_expect_per_axis(op, "scale", an_type_of(op, "input"), error);
}

AN_TYPE_RULE(quantize) {
    *result = *an_type_of(op, "input");
    AN_TRY(an_expect(an_type_of(op, "scale")->dtype == result->dtype, op, "scale", "input's element type", error));
    result->dtype = an_arg_dtype(op, "output_dtype", AN_INT8);
    return check_quantization(op, result->dtype, error);
}

AN_TYPE_RULE(dequantize) {
    *result = *an_type_of(op, "input");
    result->dtype = an_type_of(op, "scale")->dtype;
    return check_quantization(op, an_type_of(op, "input")->dtype, error);
}

AN_TYPE_RULE(read_state) {
    *result = *an_type_of(op, "input");
    result->state = false;
    return ANNEAL_OK;
}

AN_TYPE_RULE(write_state) {
    (void)result;
    an_type held = *an_type_of(op, "input");
    held.state = false;
    return an_expect(an_type_compatible(&held, an_type_of(op, "data")), op, "data", an_type_format(&held).text, error);
}
