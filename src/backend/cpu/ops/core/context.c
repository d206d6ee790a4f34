#include "backend/cpu/ops/core/context.h"

void *an_context_alloc(an_cpu_context *ctx, size_t count, size_t size) {
    void *memory = count < SIZE_MAX / 2 / an_max(size, 1) ? an_arena_alloc(ctx->arena, count * size) : NULL;
    if (!memory) (void)an_no_memory(ctx->error);
    return memory;
}

float *an_context_scratch(an_cpu_context *ctx, size_t count) {
    an_heap_chunk *chunk = an_heap_take(&ctx->heap, an_min(count, SIZE_MAX / 8) * sizeof(float), ctx->error);
    if (!chunk) return NULL;
    chunk->next = ctx->scratch;
    ctx->scratch = chunk;
    return chunk->data;
}

void an_context_release_scratch(an_cpu_context *ctx) {
    while (ctx->scratch) {
        an_heap_chunk *chunk = ctx->scratch;
        ctx->scratch = chunk->next;
        an_heap_give(&ctx->heap, chunk);
    }
}

static __attribute__((noinline)) void map_in_stretches(const an_cpu_context *ctx, an_pace pace, an_map_op op,
                                                       float *out, const float *a, const float *b, size_t count) {
    for (size_t at = 0, part; (part = an_stretch(pace, at, count)); at += part)
        an_context_map(ctx, pace, op, out + at, a ? a + at : NULL, b ? b + at : NULL, part);
}

void an_context_map(const an_cpu_context *ctx, an_pace pace, an_map_op op, float *out, const float *a, const float *b,
                    size_t count) {
    if (count > AN_STRETCH)
        map_in_stretches(ctx, pace, op, out, a, b, count);
    else
        ctx->kernels->tensor->map(op, out, (an_map_input[3]){{a, false}, {b, false}}, count, false);
}
