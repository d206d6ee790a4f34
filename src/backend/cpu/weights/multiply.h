/* multiply.h: rows of fp32 times a packed matrix, a panel at a time. Both schedulers' products end here.
 *
 * Threads divide the panels, never k, so no sum depends on their number. A few rows multiply straight from the packed
 * weights, at the speed of memory. For more, each block of a panel is unpacked once into the first-level cache, and all
 * the rows pass over it while the next block is fetched. */
#pragma once

#include "backend/cpu/weights/matrix.h"

/* Activations in the form that a matrix's kernels read. */
typedef struct {
    const an_kernels *kernels;
    uint8_t *encoded; /* an_gemm_row_bytes for each row, aligned to a cache line */
    size_t rows;
} an_gemm_input;

size_t an_gemm_row_bytes(const an_kernels *kernels, const an_matrix *matrix);
/* Writes one of the rows, from the matrix's `inputs` floats. */
an_squared_lengths an_gemm_encode_row(const an_gemm_input *x, const an_matrix *matrix, size_t row, const float *values);
/* One panel's outputs, as [row][AN_PANEL]. `sums` has room for twice that, since a format may split each row in two.
 * `unpacked` is AN_UNPACKED_BYTES of the calling thread's own. */
void an_gemm_panel(const an_gemm_input *x, const an_matrix *matrix, size_t panel, uint8_t *unpacked, float *sums);

/* A panel's outputs, wherever they are wanted. */
typedef struct {
    float *at;
    size_t stride;     /* floats from one row to the next */
    const float *bias; /* AN_PANEL numbers that the sums begin from, or NULL for zeros */
} an_gemm_sums;

/* As an_gemm_panel, but always on the float kernels. A matrix of codes is dequantised a block at a time. They must not
 * have been rotated, and the rows must be encoded as for an F32 matrix of the same sizes. */
void an_gemm_panel_floats(const an_gemm_input *x, const an_matrix *matrix, size_t panel, uint8_t *unpacked,
                          const an_gemm_sums *sums);
