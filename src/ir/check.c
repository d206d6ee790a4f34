#include "ir/check.h"

#include "base/assert.h"
#include "ir/expand.h"

static an_code wrong_dtype(const an_arg *arg, uint32_t dtypes, an_error *error) {
    an_error names = {0};
    for (an_dtype dtype = 0; dtype < AN_DTYPE_COUNT; dtype++) {
        if (!(dtypes >> dtype & 1)) continue;
        if (dtype == AN_BF16) continue; /* it is anneal's own, so a MIL program is not told to use it */
        const char *separator = dtypes >> dtype == 1 ? " or " : ", ";
        an_error_set(&names, ANNEAL_OK, "%s%s%s", names.message, names.message[0] ? separator : "",
                     an_dtype_name(dtype));
    }
    return an_fail(error, ANNEAL_INVALID, "%s is %s, expected %s", arg->name, an_type_format(&arg->value->type).text,
                   names.message);
}

/* What the value should have been, or NULL. */
static const char *misfit(const an_value *value, unsigned flags) {
    const an_data *data = an_value_data(value);
    if (value->type.state != !!(flags & AN_STATE)) return value->type.state ? "a tensor" : "a state";
    if (flags & AN_SCALAR && value->type.rank != 0) return "a scalar";
    if (flags & AN_VECTOR && value->type.rank != 1) return "a vector";
    if (flags & AN_SETTING && !data) return "a constant";
    if (flags & AN_SETTING && !data->bytes) return "a short constant whose elements are at hand";
    if (flags & AN_CONSTANT && !an_value_is_constant(value)) return "a constant";
    return flags & (AN_SETTING | AN_CONSTANT) && !an_type_is_fixed(&value->type) ? "fixed sizes" : NULL;
}

static an_code check_argument(const an_arg *arg, const an_param *param, an_error *error) {
    const an_value *value = arg->value;
    if (!(param->dtypes >> value->type.dtype & 1)) return wrong_dtype(arg, param->dtypes, error);
    const char *wanted = misfit(value, param->flags);
    if (wanted)
        return an_fail(error, ANNEAL_INVALID, "%s is %s, expected %s", arg->name, an_type_format(&value->type).text,
                       wanted);
    const char *word = param->words ? an_value_literal(value, AN_STRING) : NULL;
    if (!word || an_is_among(word, param->words)) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s is \"%.40s\", expected one of: %s", arg->name, word, param->words);
}

static an_code check_arguments(const an_op *op, an_error *error) {
    const an_param *params = an_op_lookup(op->kind)->params;
    uint32_t seen = 0;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        const an_param *param = an_op_param(op->kind, arg->name);
        if (!param) return an_fail(error, ANNEAL_INVALID, "it has no argument named %.80s", arg->name);
        if (seen >> (param - params) & 1 && !(param->flags & AN_VARIADIC))
            return an_fail(error, ANNEAL_INVALID, "the argument %s is given twice", arg->name);
        seen |= 1U << (param - params);
        AN_TRY(check_argument(arg, param, error));
    }
    for (const an_param *param = params; param->name; param++)
        if (param->flags & AN_NEEDED && !(seen >> (param - params) & 1))
            return an_fail(error, ANNEAL_INVALID, "the argument %s is missing", param->name);
    return ANNEAL_OK;
}

static an_code count_parts(const an_op *op, size_t *count, an_error *error) {
    const an_value *sizes = an_op_arg(op, "split_sizes");
    double listed = 0;
    if (sizes) listed = sizes->type.dims[0] < 0 ? (double)op->result_count : (double)sizes->type.dims[0];
    double parts = an_arg_number(op, "num_splits", listed);
    if (parts < 1) return an_fail(error, ANNEAL_INVALID, "it needs split_sizes, or a positive num_splits");
    *count = (size_t)parts;
    return ANNEAL_OK;
}

static an_code count_results(const an_op *op, size_t *count, an_error *error) {
    if (op->kind == AN_OP_SPLIT) return count_parts(op, count, error);
    *count = 1;
    if (op->kind == AN_OP_WRITE_STATE) *count = 0;
    if (op->kind == AN_OP_TOPK && an_arg_number(op, "return_indices", 1)) *count = 2;
    if (op->kind == AN_OP_CONSTEXPR_LUT_TO_SPARSE || op->kind == AN_OP_CONSTEXPR_SPARSE_BLOCKWISE_SHIFT_SCALE)
        *count = 2;
    if (op->kind == AN_OP_LSTM) *count = 3;
    return ANNEAL_OK;
}

an_code an_op_check(const an_op *op, size_t *result_count, an_error *error) {
    an_code code = check_arguments(op, error);
    if (code == ANNEAL_OK) code = count_results(op, result_count, error);
    if (code != ANNEAL_OK) an_error_prefix(error, "%s", an_op_name(op));
    return code;
}

an_code an_op_infer(const an_op *op, int opset, an_type *results, an_error *error) {
    AN_ASSERT(op->kind != AN_OP_OTHER);
    an_code code = an_op_lookup(op->kind)->infer(op, opset, results, error);
    for (size_t i = 0; code == ANNEAL_OK && i < op->result_count; i++)
        if (!an_type_fits(&results[i]))
            code = an_fail(error, ANNEAL_LIMIT, "the result, %s, is too large", an_type_format(&results[i]).text);
    if (code != ANNEAL_OK) an_error_prefix(error, "%s", an_op_name(op));
    return code;
}
