#include "backend/ane/ane.h"

#include "backend/ane/device.h"
#include "backend/ane/language.h"
#include "backend/ane/runnable.h"
#include "backend/cpu/step/model.h"
#include "backend/cpu/step/pages.h"
#include "backend/cpu/step/step.h"

static bool supports(const an_op *op, an_op_use use, an_error *why_not) {
    return use == AN_IN_STEP ? an_ane_model_supports(op, why_not) : an_ane_runnable_supports(op, why_not);
}

/* The CPU runs the steps, and calls back for the products. */
#define SHARED_ENTRIES                                                                                                 \
    .device = "ane", .supports = supports, .destroy = an_cpu_destroy, .describe = an_cpu_describe,                     \
    .step = an_cpu_step, .page_new = an_cpu_page_new, .page_copy = an_cpu_page_copy, .page_free = an_cpu_page_free,    \
    .compile_program = an_ane_runnable_new, .evaluate = an_ane_runnable_evaluate,                                      \
    .describe_program = an_ane_runnable_describe, .destroy_program = an_ane_runnable_free

static const an_backend all = {
    .name = "ane",
    .measure = an_ane_model_measure,
    .compile = an_ane_model_compile,
    SHARED_ENTRIES,
};
static const an_backend prompts = {
    .name = "ane-prefill",
    .measure = an_ane_model_measure_prefill,
    .compile = an_ane_model_compile_prefill,
    SHARED_ENTRIES,
};

an_code an_ane_find(const char *name, const an_backend **out, an_error *error) {
    if (an_library_load(AN_ANE_FRAMEWORK, NULL, 0, NULL) != ANNEAL_OK)
        return an_fail(error, ANNEAL_UNAVAILABLE,
                       "this machine has no Neural Engine: that needs a Mac with Apple silicon");
    *out = strcmp(name, all.name) == 0 ? &all : &prompts;
    return ANNEAL_OK;
}
