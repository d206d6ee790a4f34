/* nest.h: nested loops that step through up to three strided tensors at once. */
#pragma once

#include "backend/cpu/ops/core/view.h"
#include "kernels/tensor.h"

enum { AN_NEST_TENSORS = 3 };

/* Start from {0}, and add loops from the outermost. */
typedef struct {
    int depth;
    int64_t counts[AN_VIEW_RANK], strides[AN_VIEW_RANK][AN_NEST_TENSORS];
} an_nest;

/* A loop that only carries on the one before it is joined with it. */
void an_nest_add(an_nest *nest, int64_t count, int64_t first, int64_t second, int64_t third);
size_t an_nest_count(const an_nest *nest);

typedef struct {
    int64_t positions[AN_VIEW_RANK], offsets[AN_NEST_TENSORS];
} an_nest_cursor;

an_nest_cursor an_nest_seek(const an_nest *nest, size_t index);
static inline void an_nest_step(const an_nest *nest, an_nest_cursor *cursor) {
    for (int i = nest->depth; i-- > 0;) {
        cursor->positions[i]++;
        int64_t steps = cursor->positions[i] < nest->counts[i] ? 1 : 1 - nest->counts[i];
        for (int t = 0; t < AN_NEST_TENSORS; t++) cursor->offsets[t] += steps * nest->strides[i][t];
        if (steps == 1) return;
        cursor->positions[i] = 0;
    }
}

/* Copies `count` of the elements that the loops visit in their first tensor, beginning with number `index`. */
void an_nest_gather(const an_tensor_kernels *kernels, const an_nest *nest, const float *from, size_t index,
                    size_t count, float *to);
