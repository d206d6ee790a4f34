/* dequantize.h: a panel's codes as floats, for the products that the integer kernels would do badly or slowly.
 *
 * The matrix holds codes that were not rotated. */
#pragma once

#include "backend/cpu/weights/panels.h"

/* One weight for each of the panel's outputs. */
void an_dequantize_column(const an_kernels *kernels, const an_matrix *matrix, size_t panel, size_t column,
                          float to[AN_PANEL]);
/* `count` columns from `start`, in the F32 layout. Both are multiples of AN_UNIT. */
void an_dequantize_columns(const an_kernels *kernels, const an_matrix *matrix, size_t panel, size_t start, size_t count,
                           float *to);
