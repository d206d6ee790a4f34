#include "mil/port/extensions.h"

#include "ir/decompose.h"
#include "ir/diagnostics.h"
#include "ir/passes.h"

bool an_port_has_composites(const an_func *func) {
    for (const an_op *op = func->ops; op; op = op->next)
        if (an_op_is(op->kind, AN_COMPOSITE)) return true;
    return false;
}

/* Only attention heeds a state's kind, and its parts have the window in their mask. */
an_code an_port_remove_extensions(an_func *func, an_error *error) {
    AN_TRY(an_decompose(func, NULL, NULL, error));
    an_pass_forget_symbols(func);
    for (size_t i = 0; i < func->input_count; i++) {
        func->inputs[i]->type.state_kind = AN_STATE_RECURRENT;
        func->inputs[i]->type.window = 0;
    }
    return ANNEAL_OK;
}

typedef struct {
    const an_func *func;
    an_diagnostics refusals;
} search;

static void refuse(search *s, an_place place, const char *name, const char *extension) {
    an_diagnostic what = {.code = ANNEAL_UNSUPPORTED, .rule = "port", .function = s->func->name, .place = place};
    an_diagnose(&s->refusals, what, "cannot port %.80s: %s is anneal's own, and not in Apple's MIL", name, extension);
}

static void check_value(search *s, an_place place, const an_value *value) {
    const an_type *type = &value->type;
    if (type->dtype == AN_BF16 || type->dtype == AN_UINT5)
        refuse(s, place, value->name, an_dtype_name(type->dtype));
    else if (type->state && type->state_kind != AN_STATE_RECURRENT)
        refuse(s, place, value->name, an_type_format(type).text);
}

static void check_op(an_op *op, void *user) {
    search *s = user;
    if (an_op_is(op->kind, AN_COMPOSITE)) refuse(s, op->place, op->results->name, an_op_name(op));
    for (size_t i = 0; i < op->result_count; i++) check_value(s, op->place, &op->results[i]);
    for (const an_block *block = op->blocks; block; block = block->next)
        for (size_t i = 0; i < block->input_count; i++) check_value(s, op->place, block->inputs[i]);
}

an_code an_port_refuse_extensions(const an_func *func, an_error *error) {
    search s = {.func = func};
    for (size_t i = 0; i < func->input_count; i++) check_value(&s, func->place, func->inputs[i]);
    an_each_op(func->ops, check_op, &s);
    an_code code = an_diagnostics_result(&s.refusals, func->program, false, error);
    an_diagnostics_free(&s.refusals);
    return code;
}
