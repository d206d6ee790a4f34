/* supports.c: which operations the CPU takes. */
#include <string.h>

#include "backend/cpu/step/plan.h"

static bool require(bool holds, const char *otherwise, an_error *why_not) {
    if (!holds) an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s", otherwise);
    return holds;
}

static bool is_input(const an_value *value, const char *name) { return !value->op && strcmp(value->name, name) == 0; }

static bool is_rows(const an_value *value) {
    const an_type *type = &value->type;
    return value->op && type->rank >= 2 && type->dims[0] < 0 && an_type_elements(type, 1) > 0;
}

static bool fp32_rows(const an_op *op, const char *name, an_error *why_not) {
    const an_value *value = an_op_arg(op, name);
    return require(is_rows(value) && value->type.dtype == AN_FP32,
                   "it takes computed fp32 values with a row for each token", why_not);
}

static bool constant_or_absent(const an_op *op, const char *name, an_error *why_not) {
    const an_value *value = an_op_arg(op, name);
    return require(!value || an_value_data(value), "its parameters must be constants", why_not);
}

static bool supports_gather(const an_op *op, an_error *why_not) {
    const int32_t *axis = an_value_literal(an_op_arg(op, "axis"), AN_INT32);
    const an_value *indices = an_op_arg(op, "indices");
    if (!require(!axis || *axis == 0, "it gathers along axis 0 only", why_not)) return false;
    if (is_input(indices, "tokens")) return an_matrix_supported(an_op_arg(op, "x"), why_not);
    return require(is_input(indices, "rows"), "the indices must be the input tokens or rows", why_not) &&
           fp32_rows(op, "x", why_not);
}

bool an_plan_supports(const an_op *op, an_error *why_not) {
    const an_value *x = an_op_arg(op, "x");
    switch (op->kind) {
    case AN_OP_CONST: return true;
    case AN_OP_SCALE_BIAS: return an_matrix_supported(op->results, why_not);
    case AN_OP_GATHER: return supports_gather(op, why_not);
    case AN_OP_CAST:
        return require(is_rows(x) && op->results->type.dtype == AN_FP32, "it only widens rows to fp32", why_not);
    case AN_OP_RESHAPE:
    case AN_OP_SILU: return fp32_rows(op, "x", why_not);
    case AN_OP_ADD:
    case AN_OP_MUL:
        return fp32_rows(op, "x", why_not) && fp32_rows(op, "y", why_not) &&
               require(an_type_equal(&x->type, &an_op_arg(op, "y")->type), "it does not broadcast", why_not);
    case AN_OP_SWIGLU: return fp32_rows(op, "gate", why_not) && fp32_rows(op, "up", why_not);
    case AN_OP_LINEAR:
        return fp32_rows(op, "x", why_not) && require(x->type.rank == 2, "x must be a matrix", why_not) &&
               an_matrix_supported(an_op_arg(op, "weight"), why_not) && constant_or_absent(op, "bias", why_not);
    case AN_OP_RMS_NORM: return fp32_rows(op, "x", why_not) && constant_or_absent(op, "gamma", why_not);
    case AN_OP_ROPE:
        return fp32_rows(op, "x", why_not) && constant_or_absent(op, "frequencies", why_not) &&
               require(is_input(an_op_arg(op, "positions"), "positions"), "it rotates by the input positions", why_not);
    case AN_OP_ATTENTION:
        return fp32_rows(op, "query", why_not) && fp32_rows(op, "key", why_not) && fp32_rows(op, "value", why_not) &&
               require(op->results->type.dims[2] <= AN_MAX_HEAD_SIZE, "its heads are too large", why_not);
    default: return require(false, "it has no kernel for it", why_not);
    }
}
