#include <stdlib.h>

#include "ir/ir.h"

typedef struct {
    const an_value **defined; /* by id */
    size_t count;
} scope;

static an_code define(scope *known, const an_value *value, an_error *error) {
    if (value->id >= known->count || known->defined[value->id])
        return an_fail(error, ANNEAL_INVALID, "%s is defined twice", value->name);
    known->defined[value->id] = value;
    return ANNEAL_OK;
}

static an_code use(const scope *known, const an_value *value, an_error *error) {
    if (value->id < known->count && known->defined[value->id] == value) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s is used before it is defined", value->name);
}

static an_code verify_op(scope *known, const an_op *op, an_error *error) {
    const an_op_info *info = an_op_lookup(op->kind);
    if (op->result_count != info->results)
        return an_fail(error, ANNEAL_INVALID, "%s has %zu results, expected %zu", info->name, op->result_count,
                       info->results);
    for (size_t i = 0; i < op->arg_count; i++) AN_TRY(use(known, op->args[i].value, error));
    an_type inferred[AN_MAX_RESULTS];
    AN_TRY(an_op_infer(op, AN_NEWEST_OPSET, inferred, error));
    for (size_t i = 0; i < op->result_count; i++) {
        const an_value *result = &op->results[i];
        if (!an_type_equal(&result->type, &inferred[i]))
            return an_fail(error, ANNEAL_INVALID, "%s is declared %s, but %s gives %s", result->name,
                           an_type_format(&result->type).text, info->name, an_type_format(&inferred[i]).text);
        AN_TRY(define(known, result, error));
    }
    return ANNEAL_OK;
}

static an_code verify_func(scope *known, const an_func *func, an_error *error) {
    for (size_t i = 0; i < func->input_count; i++) AN_TRY(define(known, func->inputs[i], error));
    for (const an_op *op = func->ops; op; op = op->next) AN_TRY(verify_op(known, op, error));
    for (size_t i = 0; i < func->output_count; i++) AN_TRY(use(known, func->outputs[i], error));
    return ANNEAL_OK;
}

an_code an_verify(const an_func *func, an_error *error) {
    scope known = {calloc(func->value_count + 1, sizeof(an_value *)), func->value_count};
    if (!known.defined) return an_no_memory(error);
    an_code code = verify_func(&known, func, error);
    if (code != ANNEAL_OK) an_error_prefix(error, "function %s", func->name);
    free(known.defined);
    return code;
}
