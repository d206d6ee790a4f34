#include "backend/gate.h"

#include "backend/fold.h"
#include "backend/target.h"
#include "base/watch.h"
#include "ir/decompose.h"
#include "ir/language.h"
#include "ir/passes.h"
#include "ir/verify.h"
#include "mil/lint.h"

/* A backend, and what it is asked to do. */
typedef struct {
    const an_backend *backend;
    an_op_use use;
} destination;

static bool supports(const destination *to, const an_op *op, an_error *why_not) {
    return to->backend->supports(op, to->use, why_not);
}

static an_code diagnostics_result(const an_func *func, an_diagnostics *list, bool for_ane, an_error *error) {
    AN_TRY(an_watch_result(func->program->bounds.watch, ANNEAL_OK, error));
    return an_diagnostics_result(list, func->program, for_ane, error);
}

/* ---- The stages that every function passes ---- */

static an_code improve(an_func *func, an_error *error) {
    static an_code (*const passes[])(an_func *, an_error *) = {
        an_pass_merge, an_pass_simplify, an_pass_prune, an_pass_fold, an_pass_merge, an_pass_fuse, an_pass_prune};
    for (size_t i = 0; i < AN_COUNT(passes); i++) AN_TRY(passes[i](func, error));
    return an_verify(func, error);
}

/* In a step, the parts of a composite that keeps state or is a weight would not act on rows. So it stays, and the
 * backend's own reason for declining it is heard. */
static bool stays_whole(const an_op *op, const void *user) {
    const destination *to = user;
    if (to->use == AN_IN_STEP && an_op_is(op->kind, AN_WRITES_STATE | AN_CONSTEXPR)) return true;
    return supports(to, op, NULL);
}

/* With no destination, every composite goes. */
static an_code decompose(an_func *func, const destination *to, bool folds, an_error *error) {
    size_t values_before = func->value_count;
    AN_TRY(an_decompose(func, to ? stays_whole : NULL, to, error));
    if (func->value_count == values_before) return ANNEAL_OK;
    if (folds) AN_TRY(an_pass_fold(func, error));
    return an_pass_prune(func, error);
}

/* A function runs wholly on one backend, so every operation that the backend would leave is an error. */
static an_code check_support(const an_func *func, const destination *to, an_error *error) {
    an_diagnostics refusals = {0};
    for (const an_op *op = func->ops; op && !an_pass_stops(func); op = op->next) {
        an_error why_not;
        if (supports(to, op, &why_not)) continue;
        an_diagnostic what = {.code = ANNEAL_UNSUPPORTED, .rule = "unsupported", .place = op->place};
        an_diagnose(&refusals, what, "the %s backend cannot run %s (%.80s): %s", to->backend->name, an_op_name(op),
                    op->result_count ? op->results->name : func->name, why_not.message);
    }
    an_code code = diagnostics_result(func, &refusals, false, error);
    an_diagnostics_free(&refusals);
    return code;
}

static an_code fit(an_func *func, const destination *to, bool verbatim, an_error *error) {
    if (!verbatim) AN_TRY(improve(func, error));
    AN_TRY(decompose(func, to, !verbatim, error));
    return check_support(func, to, error);
}

/* ---- Programs ---- */

static const char *port_fault(const an_type *type, bool is_output) {
    an_dtype dtype = type->dtype;
    if (type->state && !an_type_is_fixed(type)) return "but a state's sizes must be fixed";
    if (type->state && is_output) return "but a state must be read first";
    bool plain =
        dtype == AN_FP32 || dtype == AN_FP16 || dtype == AN_BOOL || dtype == AN_INT32 || an_dtype_is_short(dtype);
    return plain ? NULL : "which no caller can pass or receive";
}

static void check_port(const an_func *func, const an_value *value, bool is_output, an_diagnostics *list) {
    const char *fault = port_fault(&value->type, is_output);
    if (!fault) return;
    an_diagnostic what = {.code = ANNEAL_UNSUPPORTED, .rule = "type", .function = func->name, .place = func->place};
    an_diagnose(list, what, "the %s %.80s is %s, %s", is_output ? "output" : "input", value->name,
                an_type_format(&value->type).text, fault);
}

/* The device is given a composite's parts, so its rules apply to those. */
static an_code lint_for_ane(an_func *func, an_diagnostics *list, an_error *error) {
    an_lint_target target = an_target_here();
    if (!list->errors) AN_TRY(decompose(func, NULL, true, error));
    an_lint_ane_program(func->program, target, list);
    an_lint_ane(func, target, list);
    return ANNEAL_OK;
}

static an_code lint_program(an_func *func, bool for_ane, an_diagnostics *list, an_error *error) {
    if (an_lint_general(func, list)) {
        an_pass_forget_symbols(func);
        for (size_t i = 0; i < func->input_count; i++) check_port(func, func->inputs[i], false, list);
        for (size_t i = 0; i < func->output_count; i++) check_port(func, func->outputs[i], true, list);
        if (for_ane) AN_TRY(lint_for_ane(func, list, error));
    }
    return diagnostics_result(func, list, for_ane, error);
}

an_code an_gate_program(an_func *func, const an_backend *backend, const an_runnable_options *options,
                        an_diagnostics *list, an_runnable **out, an_error *error) {
    *out = NULL;
    AN_TRY(lint_program(func, an_is_ane(options->name) && !options->verbatim, list, error));
    if (!backend) return ANNEAL_OK;
    if (!backend->forwards) AN_TRY(fit(func, &(destination){backend, AN_IN_EVALUATION}, options->verbatim, error));
    return backend->compile_program(func, options, out, error);
}

/* ---- Language models ---- */

an_code an_gate_model(an_func *func, const an_backend *backend, an_error *error) {
    an_diagnostics list = {0};
    (void)an_lint_general(func, &list);
    an_code code = diagnostics_result(func, &list, false, error);
    an_diagnostics_free(&list);
    if (code != ANNEAL_OK) return code;
    AN_TRY(an_language_check(func, error));
    return fit(func, &(destination){backend, AN_IN_STEP}, false, error);
}

an_code an_gate_measure(an_func *func, const an_backend *backend, const an_compile_options *options, an_exec_info *out,
                        an_error *error) {
    AN_TRY(an_gate_model(func, backend, error));
    return backend->measure(func, options, out, error);
}

an_code an_gate_compile(an_func *func, const an_backend *backend, const an_compile_options *options, an_exec **out,
                        an_error *error) {
    *out = NULL;
    AN_TRY(an_gate_model(func, backend, error));
    return backend->compile(func, options, out, error);
}
