#include "ir/verify.h"

#include <stdlib.h>

#include "base/watch.h"
#include "ir/check.h"

typedef struct {
    const an_func *func;
    const an_value **defined; /* by id */
    an_type *inferred;
    size_t capacity;
    an_diagnostics *list;
} verifier;

static void report(verifier *v, an_place place, const an_error *fault) {
    an_diagnostic what = {.code = fault->code, .rule = "type", .function = v->func->name, .place = place};
    an_diagnose(v->list, what, "%s", fault->message);
}

static an_code define(verifier *v, const an_value *value, an_error *error) {
    if (value->id >= v->func->value_count || v->defined[value->id])
        return an_fail(error, ANNEAL_INVALID, "%.80s is defined twice", value->name);
    v->defined[value->id] = value;
    return ANNEAL_OK;
}

static an_code use(const verifier *v, const an_value *value, an_error *error) {
    if (value->id < v->func->value_count && v->defined[value->id] == value) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%.80s is used before it is defined", value->name);
}

static an_code check_op(verifier *v, const an_op *op, an_error *error) {
    for (size_t i = 0; i < op->arg_count; i++) AN_TRY(use(v, op->args[i].value, error));
    if (op->kind == AN_OP_OTHER) return ANNEAL_OK;
    size_t count;
    AN_TRY(an_op_check(op, &count, error));
    if (count != op->result_count)
        return an_fail(error, ANNEAL_INVALID, "%s gives %zu result%s, not %zu", an_op_name(op), count,
                       count == 1 ? "" : "s", op->result_count);
    if (!an_reserve(&v->inferred, &v->capacity, count + 1, sizeof *v->inferred)) return an_no_memory(error);
    AN_TRY(an_op_infer(op, v->func->opset, v->inferred, error));
    for (size_t i = 0; i < count; i++) {
        const an_value *result = &op->results[i];
        bool open = an_op_is(op->kind, AN_CONSTEXPR) && !an_type_is_fixed(&result->type);
        if (open || !an_type_compatible(&result->type, &v->inferred[i]))
            return an_fail(error, ANNEAL_INVALID, "%.80s is declared %s, but %s gives %s", result->name,
                           an_type_format(&result->type).text, an_op_name(op), an_type_format(&v->inferred[i]).text);
    }
    return ANNEAL_OK;
}

/* An operation that fails still defines its results as declared, so that one fault gives one message. */
static void verify_block(verifier *v, const an_block *block, an_place place) {
    an_error fault;
    for (size_t i = 0; i < block->input_count; i++)
        if (define(v, block->inputs[i], &fault) != ANNEAL_OK) report(v, place, &fault);
    for (const an_op *op = block->ops; op; op = op->next) {
        if (an_pass_stops(v->func)) return;
        if (check_op(v, op, &fault) != ANNEAL_OK) report(v, op->place, &fault);
        for (const an_block *inner = op->blocks; inner; inner = inner->next) verify_block(v, inner, op->place);
        for (size_t i = 0; i < op->result_count; i++)
            if (define(v, &op->results[i], &fault) != ANNEAL_OK) report(v, op->place, &fault);
    }
    for (size_t i = 0; i < block->output_count; i++)
        if (use(v, block->outputs[i], &fault) != ANNEAL_OK) report(v, place, &fault);
}

void an_verify_all(const an_func *func, an_diagnostics *list) {
    verifier v = {.func = func, .defined = calloc(func->value_count + 1, sizeof(an_value *)), .list = list};
    an_block body = {.inputs = func->inputs,
                     .outputs = func->outputs,
                     .input_count = func->input_count,
                     .output_count = func->output_count,
                     .ops = func->ops};
    if (v.defined)
        verify_block(&v, &body, func->place);
    else
        an_diagnose_no_memory(list);
    an_error fault;
    if (an_watch_result(func->program->bounds.watch, ANNEAL_OK, &fault) != ANNEAL_OK) report(&v, func->place, &fault);
    free(v.defined);
    free(v.inferred);
}

an_code an_verify(const an_func *func, an_error *error) {
    an_diagnostics list = {0};
    an_verify_all(func, &list);
    an_code code = an_diagnostics_result(&list, func->program, false, error);
    an_diagnostics_free(&list);
    return code;
}
