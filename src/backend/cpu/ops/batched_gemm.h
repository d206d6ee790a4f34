/* batched_gemm.h: batches of matrix products whose rows lie anywhere, divided among the threads. */
#pragma once

#include "backend/cpu/ops/core/nest.h"
#include "backend/cpu/ops/factor.h"

/* The tensors of a product's loops. */
enum { AN_GEMM_X, AN_GEMM_W, AN_GEMM_OUT };

typedef struct {
    /* Strides are in elements, except that those of a packed w are in whole matrices. Rows do not move w. */
    an_nest batches, rows;
    const float *x;
    size_t runs;              /* a row of x is this many equal stretches */
    const ptrdiff_t *offsets; /* of each; NULL with one */
    an_factor w;
    const float *bias; /* n for each batch, or NULL */
    float *out;        /* a row is contiguous */
    bool round;
} an_batched_gemm;

an_code an_batched_gemm_run(an_cpu_context *ctx, const an_batched_gemm *gemm);
/* How many of the `left` rows the next tile takes. */
static inline size_t an_product_tile_rows(size_t left) {
    return left <= AN_PRODUCT_ROWS ? left : left < 2 * AN_PRODUCT_ROWS - 2 ? (left + 1) / 2 : AN_PRODUCT_ROWS;
}

/* Moves a product's prefetching on by what one tile covers. The address may lie outside any object. */
static inline void an_product_move_ahead(an_tile_product *product, size_t steps) {
    product->ahead = (const uint8_t *)((uintptr_t)product->ahead + product->ahead_step * steps);
}
