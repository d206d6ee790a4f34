/* gemm.h: batches of matrix products, divided among the threads. */
#pragma once

#include "backend/cpu/graph/graph.h"

/* The right-hand matrices, each of `k` rows and `n` columns: packed in panels, or loose wherever they lie. */
typedef struct {
    size_t k, n;
    const float *loose;
    ptrdiff_t k_stride, n_stride, next; /* the last, from one matrix to the following one */
    const uint8_t *panels;
    bool half;
} an_factor;

/* Packs `count` loose matrices, for good or in scratch memory. For good, they are held as F16 if that changes no value.
 */
an_code an_pack(an_graph *graph, an_factor *factor, size_t count, bool keep);
/* Packs a constant argument of the node once, however many nodes use it with the same `packing`, which is not 0.
 * `arrange` describes its elements as loose matrices. Gives NULL, and no failure, if the argument is computed. */
typedef an_code (*an_arrange_fn)(an_graph *graph, const an_node *node, const an_view *elements, an_factor *out,
                                 size_t *count);
an_code an_pack_arg(an_graph *graph, an_node *node, const char *name, int64_t packing, an_arrange_fn arrange,
                    const an_factor **out);

enum { AN_GEMM_X, AN_GEMM_W, AN_GEMM_OUT };

typedef struct {
    /* Their strides are for x, w and out, in elements; in panels, w's are in whole matrices. Rows do not move w. */
    an_nest batches, rows;
    const float *x;
    size_t runs;              /* a row of x is this many equal stretches */
    const ptrdiff_t *offsets; /* of each; NULL with one */
    an_factor w;
    const float *bias; /* n for each batch, or NULL */
    float *out;        /* a row is contiguous */
    bool round;
} an_gemm;

an_code an_multiply(an_graph *graph, const an_gemm *gemm);
/* How many of the `left` rows the next tile takes. */
static inline size_t an_tile_rows(size_t left) {
    return left <= AN_PRODUCT_ROWS ? left : left < 2 * AN_PRODUCT_ROWS - 2 ? (left + 1) / 2 : AN_PRODUCT_ROWS;
}

/* Moves a product's prefetching on by what one tile covers. The address may lie outside any object. */
static inline void an_move_ahead(an_tile_product *product, size_t steps) {
    product->ahead = (const uint8_t *)((uintptr_t)product->ahead + product->ahead_step * steps);
}
