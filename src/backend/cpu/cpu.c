#include "backend/cpu/cpu.h"

#include "backend/cpu/step/model.h"
#include "backend/cpu/step/pages.h"
#include "backend/cpu/step/step.h"
#include "backend/cpu/step/supports.h"

static an_code measure(const an_func *func, const an_compile_options *options, an_exec_info *out, an_error *error) {
    return an_cpu_measure(func, options, NULL, out, error);
}

static an_code compile(const an_func *func, const an_compile_options *options, an_exec **out, an_error *error) {
    return an_cpu_compile(func, options, NULL, out, error);
}

const an_backend an_cpu_backend = {
    .name = "cpu",
    .runner = &an_cpu_runner,
    .supports = an_plan_supports,
    .measure = measure,
    .compile = compile,
    .destroy = an_cpu_destroy,
    .describe = an_cpu_describe,
    .step = an_cpu_step,
    .page_new = an_cpu_page_new,
    .page_copy = an_cpu_page_copy,
    .page_free = an_cpu_page_free,
};
