/* convert.h: between MIL's element types and the 32 bits that every element has here.
 *
 * An fp16 or bf16 tensor is held as floats that its type can express, and a short integer as an int32 in its range. */
#pragma once

#include "backend/cpu/ops/core/context.h"
#include "ir/type.h"

void an_convert_widen(const an_cpu_context *ctx, float *to, an_dtype dtype, const void *from, size_t count);
/* To a type of 8 or 16 bits. */
void an_convert_narrow(const an_cpu_context *ctx, void *to, an_dtype dtype, const float *from, size_t count);
/* Whether fp16 has every one of these values. */
bool an_convert_fits_half(const an_cpu_context *ctx, const float *x, size_t count);

/* Rounds floats to the type's precision, or wraps integers into its range, in place. */
void an_convert_round(const an_cpu_context *ctx, float *x, an_dtype dtype, size_t count);
/* The same for bf16, ties to even. It counts no work, so any thread may call it on a short run. */
void an_convert_round_bf16(float *x, size_t count);
