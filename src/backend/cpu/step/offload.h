/* offload.h: the split of a language model. Another device takes the layers' matrix products, and the CPU's plan runs
 * all that lies between them. */
#pragma once

#include "backend/cpu/step/exec.h"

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

/* ---- For the CPU's own use ---- */

/* Offers the products to the exec's `offload`, before anything is laid out. */
an_code an_offload_load(an_exec *exec, an_error *error);
/* Supposes instead that it takes them all. */
void an_offload_suppose(an_exec *exec);
/* AN_DO_MATMUL or AN_DO_GATED, on the other device. */
an_code an_step_offloaded(an_exec *exec, const an_instruction *in, an_error *error);
