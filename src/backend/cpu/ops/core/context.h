/* context.h: all that an operation sees of the scheduler that runs it: kernels, threads, memory and tensors.
 *
 * Whatever takes a context and fails has set its `error`. */
#pragma once

#include "backend/cpu/ops/core/heap.h"
#include "base/pool.h"
#include "ir/ir.h"
#include "kernels/kernels.h"

typedef struct {
    const an_kernels *kernels;
    an_pool *pool;
    an_pace pace; /* the pool's watch, for the calling thread */
    an_heap heap;
    an_arena *arena;
    struct an_cell **cells;     /* by the id of their value */
    an_heap_chunk *scratch;     /* a list */
    struct an_undo_entry *undo; /* the newest first */
    an_error *error;
} an_cpu_context;

/* For reading constants. */
static inline an_bounds an_context_bounds(const an_cpu_context *ctx) {
    return (an_bounds){ctx->pace.watch, ctx->heap.limit};
}

/* Zeroed memory for plans, which lasts as long as the context. NULL on failure. */
void *an_context_alloc(an_cpu_context *ctx, size_t count, size_t size);
/* Memory for `count` elements that lasts until the node has run, or been compiled. NULL on failure. */
float *an_context_scratch(an_cpu_context *ctx, size_t count);
static inline void *an_context_scratch_bytes(an_cpu_context *ctx, size_t size) {
    return an_context_scratch(ctx, an_ceil_div(size, sizeof(float)));
}
void an_context_release_scratch(an_cpu_context *ctx);

/* out = f(a, b) on runs of elements; `a` and `b` may be NULL, which stands for zeros. */
void an_context_map(const an_cpu_context *ctx, an_pace pace, an_map_op op, float *out, const float *a, const float *b,
                    size_t count);
