/* offload.h: the split of a language model. Another device takes the layers' matrix products, and the CPU's plan runs
 * all that lies between them. */
#pragma once

#include "backend/cpu/step/plan.h"

/* Matrices that multiply the same rows, as one matrix with their outputs in a row. */
typedef struct {
    size_t inputs, outputs, layer;
    const an_instruction *instruction;
} an_product_group;

/* As fp32 [outputs, inputs]. Only during `load`. */
an_code an_group_weights(const an_product_group *group, float *to, an_error *error);

typedef struct an_offload an_offload;
struct an_offload {
    /* Takes the first `*taken` groups, and fills in what follows the functions. */
    an_code (*load)(an_offload *offload, const an_product_group *groups, size_t count,
                    const an_compile_options *options, size_t *taken, an_error *error);
    /* Rows of `inputs` floats give rows of `outputs`; there are at most `lanes`. */
    an_code (*multiply)(an_offload *offload, size_t group, const float *x, size_t rows, float *out, an_error *error);
    void (*destroy)(an_offload *offload);
    size_t lanes;
    size_t fewest_rows; /* if not 0, the CPU keeps its own copy of the weights, for steps with fewer rows */
    int32_t programs;
    uint64_t bytes; /* that the device holds */
    char placement[sizeof((an_exec_info *)NULL)->placement];
};

an_code an_offload_check_limit(const an_offload *offload, const an_compile_options *options, an_error *error);

/* The exec owns `offload` from here on, even if this fails. It is used through the CPU backend's own functions. */
an_code an_cpu_compile_with(const an_func *func, const an_compile_options *options, an_offload *offload, an_exec **out,
                            an_error *error);
/* The same for a backend's `measure`, supposing that the device takes every product. Only the sizes in `offload` are
 * used. */
an_code an_cpu_measure_with(const an_func *func, const an_compile_options *options, an_offload *offload,
                            an_exec_info *out, an_error *error);

void an_cpu_destroy(an_exec *exec);
an_exec_info an_cpu_describe(const an_exec *exec);
an_code an_run_step(an_exec *exec, const an_step *step, an_error *error);
an_code an_cpu_page_new(an_exec *exec, an_state_kind kind, an_page **out, an_error *error);
void an_cpu_page_copy(an_exec *exec, an_state_kind kind, an_page *to, const an_page *from, int32_t count);
void an_cpu_page_free(an_exec *exec, an_state_kind kind, an_page *page);
#define AN_CPU_EXEC_FUNCTIONS                                                                                          \
    .destroy = an_cpu_destroy, .describe = an_cpu_describe, .step = an_run_step, .page_new = an_cpu_page_new,          \
    .page_copy = an_cpu_page_copy, .page_free = an_cpu_page_free
