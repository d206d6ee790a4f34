#include "backend/cpu/step/supports.h"

#include "backend/cpu/ops/table.h"
#include "backend/cpu/step/plan.h"
#include "ir/expand.h"
#include "ir/rows.h"

static bool require(bool holds, const char *otherwise, an_error *why_not) {
    if (!holds) an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s", otherwise);
    return holds;
}

static bool is_input(const an_value *value, const char *name) { return !value->op && strcmp(value->name, name) == 0; }

static bool has_fp32_rows(const an_op *op, const char *name) {
    const an_type *type = &an_op_arg(op, name)->type;
    return an_type_has_rows(type) && type->rank >= 2 && type->dtype == AN_FP32;
}

static bool has_alike_fp32_rows(const an_op *op, const char *first, const char *second) {
    return has_fp32_rows(op, first) && an_type_equal(&an_op_arg(op, first)->type, &an_op_arg(op, second)->type);
}

static bool is_plain_constant_or_absent(const an_op *op, const char *name) {
    return !an_op_arg(op, name) || an_value_data(an_op_arg(op, name));
}

static bool gathers_by(const an_op *op, const char *input) {
    return op->kind == AN_OP_GATHER && is_input(an_op_arg(op, "indices"), input) && an_arg_number(op, "axis", 0) == 0 &&
           an_arg_number(op, "batch_dims", 0) == 0;
}

static bool takes_gather(const an_op *op) {
    const an_value *x = an_op_arg(op, "x");
    if (gathers_by(op, "tokens")) return an_matrix_supported(x, NULL);
    return gathers_by(op, "rows") && an_type_has_rows(&x->type);
}

static bool takes_linear(const an_op *op) {
    return has_fp32_rows(op, "x") && an_op_arg(op, "x")->type.rank == 2 &&
           an_matrix_supported(an_op_arg(op, "weight"), NULL) && is_plain_constant_or_absent(op, "bias");
}

static bool takes_rope(const an_op *op) {
    return has_fp32_rows(op, "x") && is_plain_constant_or_absent(op, "frequencies") &&
           is_input(an_op_arg(op, "positions"), "positions");
}

static bool takes_attention(const an_op *op, an_error *why_not) {
    const an_type *cache = &an_op_arg(op, "cache")->type;
    return require(cache->state_kind == AN_STATE_PAGED, "its steps keep only paged state", why_not) &&
           require(has_fp32_rows(op, "query") && has_alike_fp32_rows(op, "key", "value"),
                   "it takes fp32 values with a row for each token", why_not) &&
           require(is_input(an_op_arg(op, "positions"), "positions"), "it attends from the input positions", why_not) &&
           require(cache->dims[3] <= AN_MAX_HEAD_SIZE, "its heads are too large", why_not);
}

bool an_plan_has_instruction(const an_op *op) {
    if (op->result_count != 1 || !an_type_has_rows(&op->results->type)) return false;
    switch (op->kind) {
    case AN_OP_GATHER: return takes_gather(op);
    case AN_OP_CAST: return an_dtype_is_float(an_op_arg(op, "x")->type.dtype) && op->results->type.dtype == AN_FP32;
    case AN_OP_RESHAPE: return an_op_acts_on_rows(op, NULL);
    case AN_OP_SILU: return has_fp32_rows(op, "x");
    case AN_OP_ADD:
    case AN_OP_MUL: return has_alike_fp32_rows(op, "x", "y");
    case AN_OP_SWIGLU: return has_alike_fp32_rows(op, "gate", "up");
    case AN_OP_LINEAR: return takes_linear(op);
    case AN_OP_RMS_NORM: return has_fp32_rows(op, "x") && is_plain_constant_or_absent(op, "gamma");
    case AN_OP_ROPE: return takes_rope(op);
    case AN_OP_ATTENTION: return takes_attention(op, NULL);
    default: return false;
    }
}

/* Its numbers are places in the step, which depend on the other sequences there. */
static bool computes_with_rows_input(const an_op *op) {
    for (size_t i = 0; i < op->arg_count; i++)
        if (is_input(op->args[i].value, "rows"))
            return !gathers_by(op, "rows") || !an_plan_has_instruction(op) || is_input(an_op_arg(op, "x"), "rows");
    return false;
}

bool an_plan_supports(const an_op *op, an_error *why_not) {
    if (op->kind == AN_OP_SCALE_BIAS) return an_matrix_supported(op->results, why_not);
    if (op->kind == AN_OP_CONST || an_op_is(op->kind, AN_CONSTEXPR)) return true;
    if (computes_with_rows_input(op))
        return require(false, "the input rows serves only to gather rows of tokens", why_not);
    if (an_plan_has_instruction(op)) return true;
    if (op->kind == AN_OP_ATTENTION && !takes_attention(op, why_not)) return false;
    if (an_op_is(op->kind, AN_READS_STATE | AN_WRITES_STATE))
        return require(false, "its steps keep only attention's paged state", why_not);
    return an_cpu_op_supports(op, why_not) && an_op_acts_on_rows(op, why_not);
}
