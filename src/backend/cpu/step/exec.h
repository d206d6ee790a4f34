/* exec.h: a language model compiled for the CPU, as all that runs its steps sees it. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/step/plan.h"

enum {
    AN_QUERY_ROWS = 48,          /* query rows that share one pass over a segment */
    AN_PARTIAL_FLOATS = 1 << 22, /* for attention that is split by segment */
};

/* One thread's own memory. */
typedef struct {
    uint8_t *unpacked;
    float *sums[2];
    float *row; /* as wide as any slot or matrix */
    float *queries, *scores, *values, *fresh;
} an_step_scratch;

/* Rows of one span and one key-value head; a row is a token and a query head of the group. */
typedef struct {
    const an_span *span;
    size_t first_token; /* the span's, in the step */
    size_t first, count;
} an_query_block;

struct an_exec {
    an_plan plan;
    const an_kernels *kernels;
    an_pool *pool;
    an_compile_options options;
    an_exec_info info;
    struct {
        uint8_t *start;
        size_t size;
    } weights, work, cold; /* most steps barely touch `cold`, so it gets no huge pages */

    float *slots;
    uint8_t *encoded; /* the activations of the product under way */
    an_squared_lengths *squares;
    int32_t *positions;
    an_query_block *blocks;
    float *partials;
    float *logits, *ceilings;
    int32_t *ids;
    uint32_t *panels;
    uint8_t *chosen, *adjusted;
    an_step_scratch scratch[AN_MAX_THREADS];

    struct an_offload *offload; /* or NULL */
    float *offloaded;           /* the rows on their way there and back */
    size_t offloaded_width;

    const an_step *step;
    size_t tokens;
    size_t vocabulary_in; /* tokens must be below this */
};

static inline size_t an_slot_rows(const an_exec *exec, const an_slot *slot) {
    return slot->output_rows ? exec->step->logits_count : exec->tokens;
}

static inline float *an_slot_row(const an_exec *exec, const an_slot *slot, size_t row) {
    return exec->slots + slot->offset + row * slot->stride;
}

/* For rows that lie too far apart for the processor to guess. */
static inline void an_prefetch(const float *from, size_t count) {
    for (size_t i = 0; i < count; i += 16) __builtin_prefetch(from + i);
}
