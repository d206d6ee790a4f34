/* factor.h: the right-hand matrices of a batched GEMM, as the tensor kernels read them.
 *
 * Convolutions and products of two computed tensors use these, since their rows lie wherever a window or a batch puts
 * them. A constant matrix that multiplies plain rows is an an_matrix instead, as a language model's is. */
#pragma once

#include "backend/cpu/ops/core/node.h"

/* Each has `k` rows and `n` columns. They are packed in `panels`, or else `loose` wherever their strides say. */
typedef struct {
    size_t k, n;
    const float *loose;
    ptrdiff_t k_stride, n_stride;
    ptrdiff_t next; /* from one matrix to the following one: in elements if they are loose, and 1 if packed */
    const uint8_t *panels;
    bool half; /* the panels are F16 */
} an_factor;

static inline size_t an_factor_panels(const an_cpu_context *ctx, const an_factor *factor) {
    return an_ceil_div(factor->n, ctx->kernels->tensor->width);
}
/* Writes one panel of the loose matrix that begins at `matrix`. */
void an_factor_copy_panel(const an_tensor_kernels *kernels, an_pace pace, float *to, const an_factor *factor,
                          const float *matrix, size_t panel);

/* Packs `count` loose matrices in scratch memory or, with `keep`, for good and as F16 if that changes no value. */
an_code an_factor_pack(an_cpu_context *ctx, an_factor *factor, size_t count, bool keep);

/* Describes a constant's elements as `count` loose matrices. */
typedef an_code (*an_factor_arrange_fn)(an_cpu_context *ctx, const an_cpu_node *node, const an_view *elements,
                                        an_factor *out, size_t *count);
/* Packs a constant argument of the node once, however many nodes ask with the same `packing`. Gives NULL, and no
 * failure, if the argument is computed. */
an_code an_factor_pack_arg(an_cpu_context *ctx, an_cpu_node *node, const char *name, an_cell_packing packing,
                           an_factor_arrange_fn arrange, const an_factor **out);
