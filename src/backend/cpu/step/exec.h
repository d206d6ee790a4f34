/* exec.h: a compiled function, and the parts of the CPU backend that run it. */
#pragma once

#include "backend/cpu/step/offload.h"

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
} an_scratch;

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
    } weights, work, sparse; /* `sparse` is what most steps barely touch */

    float *slots;
    uint8_t *encoded; /* the activations of the product under way */
    an_squares *squares;
    int32_t *positions;
    an_query_block *blocks;
    float *partials;
    float *logits, *ceilings;
    int32_t *ids;
    uint32_t *panels;
    uint8_t *chosen, *adjusted;
    an_scratch scratch[AN_MAX_THREADS];

    an_offload *offload; /* or NULL */
    float *offloaded;    /* the rows on their way there and back */
    size_t offloaded_width;

    const an_step *step;
    size_t tokens;
    size_t vocabulary_in; /* tokens must be below this */
};

static inline size_t an_slot_rows(const an_exec *exec, const an_slot *slot) {
    return slot->wanted ? exec->step->logits_count : exec->tokens;
}

static inline float *an_slot_row(const an_exec *exec, const an_slot *slot, size_t row) {
    return exec->slots + slot->offset + row * slot->stride;
}

/* For rows that lie too far apart for the processor to guess. */
static inline void an_prefetch(const float *from, size_t count) {
    for (size_t i = 0; i < count; i += 16) __builtin_prefetch(from + i);
}

/* Sizes the exec's memory. Once the regions are allocated, calling it again hands them out. */
void an_exec_lay_out(an_exec *exec);

/* `count` floats of a row from `start`, normed and rotated as the operand says: in `buffer` (2 * count floats), or in
 * place if there is nothing to do. With a norm or a rotation, `count` is its width. */
const float *an_operand_read(const an_exec *exec, const an_operand *operand, size_t row, size_t start, size_t count,
                             float *buffer);
void an_run_rowwise(an_exec *exec, const an_instruction *in);

/* Writes x as the matrix takes it to exec->encoded, and each row's squares to exec->squares. */
void an_encode_rows(an_exec *exec, const an_operand *x, const an_matrix *matrix);
/* One panel's outputs for the encoded rows, as [row][32]. */
void an_panel_product(const an_exec *exec, const an_product *product, size_t panel, size_t rows, int thread,
                      float *sums);
void an_run_matmul(an_exec *exec, const an_instruction *in);

void an_run_attention(an_exec *exec, const an_instruction *in);
void an_copy_positions(const an_instruction *in, uint8_t *to, const uint8_t *from, size_t count);

void an_run_head(an_exec *exec, const an_instruction *in);

/* Offers the products to `offload`, before anything is laid out. */
an_code an_load_offload(an_exec *exec, an_error *error);
an_code an_measure_offload(an_exec *exec, an_error *error);
an_code an_run_offloaded(an_exec *exec, const an_instruction *in, an_error *error);
