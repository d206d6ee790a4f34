/* view.h: tensors that lie wherever their strides say, and loops over them.
 *
 * Every element has 32 bits: a float for any float type, and an int32_t for bool and any integer type. */
#pragma once

#include "base/pool.h"
#include "ir/type.h"
#include "kernels/tensor.h"

enum { AN_VIEW_RANK = AN_MAX_RANK + 1 }; /* an axis may be split in two */

typedef struct {
    float *at;
    int rank;
    int64_t dims[AN_VIEW_RANK], strides[AN_VIEW_RANK];
} an_view;

size_t an_view_count(const an_view *view);
/* Makes it dense, with the axes in this order from the outermost; NULL means row-major. */
void an_view_lay_out(an_view *view, const int *order);
bool an_view_is_laid_out(const an_view *view, const int *order);
/* The axes, from the longest stride to the shortest. */
void an_view_order(const an_view *view, int order[AN_VIEW_RANK]);
/* The positions from `start` on one axis. */
an_view an_view_part(an_view view, int axis, int64_t start, int64_t count);
/* An axis becomes `outer` runs of its elements. */
an_view an_view_split(an_view view, int axis, int64_t outer);
/* With the sizes of `like`, and strides of 0 where it has to be repeated. */
an_view an_view_broadcast(const an_view *view, const an_view *like);

/* Nested loops that step through up to three tensors. Start from {0}, and add loops from the outermost. */
enum { AN_NEST_TENSORS = 3 };
typedef struct {
    int depth;
    int64_t counts[AN_VIEW_RANK], strides[AN_VIEW_RANK][AN_NEST_TENSORS];
} an_nest;

/* A loop that only carries on the one before it is joined with it. */
void an_nest_add(an_nest *nest, int64_t count, int64_t first, int64_t second, int64_t third);
size_t an_nest_count(const an_nest *nest);

typedef struct {
    int64_t positions[AN_VIEW_RANK], offsets[AN_NEST_TENSORS];
} an_cursor;

an_cursor an_nest_seek(const an_nest *nest, size_t index);
static inline void an_nest_step(const an_nest *nest, an_cursor *cursor) {
    for (int i = nest->depth; i-- > 0;) {
        int64_t steps = ++cursor->positions[i] < nest->counts[i] ? 1 : 1 - nest->counts[i];
        for (int t = 0; t < AN_NEST_TENSORS; t++) cursor->offsets[t] += steps * nest->strides[i][t];
        if (steps == 1) return;
        cursor->positions[i] = 0;
    }
}

/* Copies `count` of the elements that the loops visit in their first tensor, beginning with number `index`. */
void an_nest_gather(const an_tensor_kernels *kernels, const an_nest *nest, const float *from, size_t index,
                    size_t count, float *to);
/* Both have the same sizes. */
void an_view_copy(const an_tensor_kernels *kernels, an_pool *pool, const an_view *to, const an_view *from);

/* Runs `work` over the ranges that `count` items fall into: several, on the pool, if they are worth it. `cost` is that
 * of an item, in elements moved. The pool's watch can stop it between two ranges, which are short unless a single item
 * is long: `work` must pace itself within such an item. */
typedef void (*an_range_fn)(void *context, size_t from, size_t to, an_pace pace);
void an_in_parallel(an_pool *pool, size_t count, size_t cost, an_range_fn work, void *context);
