/* product.h: rows times a packed matrix, on the kernels that a language model's step uses. */
#pragma once

#include "backend/cpu/ops/core/context.h"
#include "backend/cpu/ops/core/nest.h"
#include "backend/cpu/weights/panels.h"

typedef struct {
    const an_matrix *matrix;
    const float *x;
    an_nest rows;      /* its first strides lead from `x` to each row, whose elements are contiguous */
    const float *bias; /* or NULL */
    float *out;        /* dense, [row][output] */
    bool round;        /* to fp16 */
} an_linear;

an_code an_linear_run(an_cpu_context *ctx, const an_linear *linear);
