/* fusion.h: which operations are computed inside the instruction that reads their result.
 *
 *     rms_norm            inside the products that read it
 *     rms_norm, rope      inside attention, on its query and key
 *     linear, linear      inside swiglu
 *     linear, mul         inside the add of a residual; the mul is by one constant, and may be absent
 *
 * A fused form does the same arithmetic in the same order, so fusion changes no bit. */
#pragma once

#include "backend/cpu/weights/matrix.h"

/* The parts of x + scale * linear(...). */
typedef struct {
    const an_op *linear;
    const an_op *mul; /* or NULL */
    float scale;
    const an_value *residual;
} an_residual;

/* Every array is by value id. */
typedef struct {
    const size_t *uses;
    an_matrix *const *matrices;
    bool *absorbed; /* the result; zeroed by the caller */
} an_fusion;

an_code an_fusion_choose(const an_fusion *fusion, const an_func *func, an_error *error);
/* Whether an `add` has that form. */
bool an_fusion_finds_residual(const an_fusion *fusion, const an_op *add, an_residual *out);
