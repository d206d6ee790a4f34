#include "backend/cpu/cpu.h"

#include "backend/cpu/graph/evaluate.h"
#include "backend/cpu/graph/runnable.h"
#include "backend/cpu/ops/table.h"
#include "backend/cpu/step/model.h"
#include "backend/cpu/step/pages.h"
#include "backend/cpu/step/step.h"
#include "backend/cpu/step/supports.h"

static bool supports(const an_op *op, an_op_use use, an_error *why_not) {
    return use == AN_IN_STEP ? an_plan_supports(op, why_not) : an_cpu_op_supports(op, why_not);
}

static an_code measure(const an_func *func, const an_compile_options *options, an_exec_info *out, an_error *error) {
    return an_cpu_measure(func, options, NULL, out, error);
}

static an_code compile(const an_func *func, const an_compile_options *options, an_exec **out, an_error *error) {
    return an_cpu_compile(func, options, NULL, out, error);
}

const an_backend an_cpu_backend = {
    .name = "cpu",
    .device = "cpu",
    .supports = supports,
    .measure = measure,
    .compile = compile,
    .destroy = an_cpu_destroy,
    .describe = an_cpu_describe,
    .step = an_cpu_step,
    .page_new = an_cpu_page_new,
    .page_copy = an_cpu_page_copy,
    .page_free = an_cpu_page_free,
    .compile_program = an_graph_new,
    .evaluate = an_graph_evaluate,
    .free_state = an_graph_free_state,
    .trim = an_graph_trim,
    .describe_program = an_graph_describe,
    .destroy_program = an_graph_free,
};
