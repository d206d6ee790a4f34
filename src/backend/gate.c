#include "backend/gate.h"

#include <stdlib.h>

#include "backend/record.h"
#include "base/watch.h"
#include "ir/passes.h"
#include "mil/lint.h"

static void check_port(const an_func *func, const an_value *value, const char *role, an_diagnostics *list) {
    const an_type *type = &value->type;
    an_dtype dtype = type->dtype;
    bool plain =
        dtype == AN_FP32 || dtype == AN_FP16 || dtype == AN_BOOL || dtype == AN_INT32 || an_dtype_is_short(dtype);
    const char *fault = !plain ? "which no caller can pass or receive" : NULL;
    if (type->state && role[0] == 'o') fault = "but a state must be read first";
    if (type->state && !an_type_is_fixed(type)) fault = "but a state's sizes must be fixed";
    an_diagnostic what = {.code = ANNEAL_UNSUPPORTED, .rule = "type", .function = func->name, .place = func->place};
    if (fault) an_diagnose(list, what, "the %s %.80s is %s, %s", role, value->name, an_type_format(type).text, fault);
}

/* A chip that is not an M counts as any, which gives it the M1's limits. */
static an_target this_machine(void) {
    an_identity id = an_identify();
    long chip = strncmp(id.processor, "Apple M", 7) == 0 ? strtol(id.processor + 7, NULL, 10) : 0;
    return (an_target){.chip = (int)chip, .macos = (int)strtol(id.system, NULL, 10), .managed = true};
}

static void lint(const an_func *func, const an_gate_request *request, bool for_ane, an_diagnostics *list) {
    if (!an_lint_general(func, list) || request->language) return;
    for (size_t i = 0; i < func->input_count; i++) check_port(func, func->inputs[i], "input", list);
    for (size_t i = 0; i < func->output_count; i++) check_port(func, func->outputs[i], "output", list);
    if (!for_ane) return;
    an_target target = this_machine();
    an_lint_ane_program(func->program, target, list);
    an_lint_ane(func, target, list);
}

static an_code improve(an_func *func, an_error *error) {
    static an_code (*const passes[])(an_func *, an_error *) = {
        an_pass_merge, an_pass_simplify, an_pass_prune, an_pass_fold, an_pass_merge, an_pass_fuse, an_pass_prune};
    for (size_t i = 0; i < AN_COUNT(passes); i++) AN_TRY(passes[i](func, error));
    return an_verify(func, error);
}

/* A function runs wholly on one backend, so every operation that the backend would leave is an error. */
static void check_support(const an_func *func, const an_gate_request *request, an_diagnostics *list) {
    const an_backend *backend = request->backend;
    for (const an_op *op = func->ops; op && !an_pass_stops(func); op = op->next) {
        an_error why_not;
        if ((request->language ? backend->supports : backend->runner->supports)(op, &why_not)) continue;
        an_diagnostic what = {.code = ANNEAL_UNSUPPORTED, .rule = "unsupported", .place = op->place};
        an_diagnose(list, what, "the %s backend cannot run %s (%.80s): %s", backend->name, an_op_name(op),
                    op->result_count ? op->results->name : func->name, why_not.message);
    }
}

an_code an_gate(an_func *func, const an_gate_request *request, an_diagnostics *list, an_compiled *out,
                an_error *error) {
    *out = (an_compiled){0};
    const an_backend *backend = request->backend;
    bool for_ane = an_is_ane(request->name) && !request->runner.verbatim;
    lint(func, request, for_ane, list);
    AN_TRY(an_watch_result(func->program->bounds.watch, ANNEAL_OK, error));
    AN_TRY(an_diagnostics_result(list, func->program, for_ane, error));
    if (!backend) return ANNEAL_OK;
    if (!request->language && !backend->runner->supports)
        return backend->runner->compile(func, &request->runner, &out->runnable, error);
    if (!request->runner.verbatim) AN_TRY(improve(func, error));
    an_diagnostics refusals = {0};
    check_support(func, request, &refusals);
    an_code code = an_diagnostics_result(&refusals, func->program, false, error);
    an_diagnostics_free(&refusals);
    AN_TRY(an_watch_result(func->program->bounds.watch, code, error));
    if (request->measure_only) return backend->measure(func, request->language, &out->info, error);
    if (request->language) return backend->compile(func, request->language, &out->exec, error);
    return backend->runner->compile(func, &request->runner, &out->runnable, error);
}

an_code an_gate_compile(an_func *func, const an_backend *backend, const an_compile_options *options, an_exec **out,
                        an_error *error) {
    an_diagnostics list = {0};
    an_compiled compiled;
    an_code code = an_gate(func, &(an_gate_request){.name = backend->name, .backend = backend, .language = options},
                           &list, &compiled, error);
    an_diagnostics_free(&list);
    *out = compiled.exec;
    return code;
}

an_code an_gate_measure(an_func *func, const an_backend *backend, const an_compile_options *options, an_exec_info *out,
                        an_error *error) {
    an_diagnostics list = {0};
    an_compiled compiled;
    an_gate_request request = {.name = backend->name, .backend = backend, .language = options, .measure_only = true};
    an_code code = an_gate(func, &request, &list, &compiled, error);
    an_diagnostics_free(&list);
    *out = compiled.info;
    return code;
}
