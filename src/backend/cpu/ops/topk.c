/* topk.c: the k best of each row, through a heap that holds the best so far with the worst of them on top. */
#include "backend/cpu/ops/rows.h"

typedef struct {
    an_rows rows;
    size_t k;
    bool ascending;
    /* While it runs */
    float *indices;  /* NULL if they are not wanted */
    uint64_t *heaps; /* k keys for each thread */
} topk_plan;

static an_code prepare(an_cpu_context *ctx, an_cpu_node *node) {
    topk_plan *plan = node->plan;
    AN_TRY(an_rows_prepare(ctx, node, &plan->rows));
    an_rows_lay_out_results(&plan->rows, node);
    plan->k = an_view_count(&node->results->view) / plan->rows.count;
    plan->ascending = an_arg_number(node->op, "ascending", 0);
    return ANNEAL_OK;
}

/* Ascending keys are the order wanted, with equal elements by position. NaN is larger than any number. */
static uint64_t sort_key(const topk_plan *plan, const float *x, size_t i) {
    const uint32_t top = 1U << 31;
    uint32_t bits;
    memcpy(&bits, x + i, sizeof bits);
    if (!plan->rows.floats)
        bits ^= top;
    else if (isnan(x[i]))
        bits = UINT32_MAX;
    else
        bits = x[i] < 0 ? ~bits : bits | top;
    return (uint64_t)(plan->ascending ? bits : ~bits) << 32 | i;
}

static void sift_down(uint64_t *heap, size_t count, size_t at) {
    uint64_t key = heap[at];
    while (2 * at + 1 < count) {
        size_t child = 2 * at + 1;
        bool right_is_larger = child + 1 < count && heap[child + 1] > heap[child];
        child += right_is_larger; /* without a branch, which could not be predicted */
        if (heap[child] <= key) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = key;
}

/* A walk down a large heap misses the cache at every level, so it counts for many elements. */
static bool stops_sifting(an_pace pace, size_t number) {
    enum { SIFTS = 256, WORK = 64 };
    return number % SIFTS == SIFTS - 1 && an_stops_after(pace, (size_t)SIFTS * WORK);
}

static void fill_heap(const topk_plan *plan, an_pace pace, const float *x, uint64_t *heap) {
    size_t k = plan->k;
    for (size_t i = 0; i < k && !an_stops_at(pace, i); i++) heap[i] = sort_key(plan, x, i);
    for (size_t i = k / 2; i-- > 0 && !stops_sifting(pace, i);) sift_down(heap, k, i);
    if (an_has_stopped(pace.watch)) return;
    size_t sifts = 0;
    for (size_t at = 0, part; (part = an_stretch(pace, at, plan->rows.length - k)); at += part)
        for (size_t i = k + at; i < k + at + part; i++) {
            uint64_t key = sort_key(plan, x, i);
            if (key > heap[0]) continue;
            heap[0] = key;
            sift_down(heap, k, 0);
            sifts++;
            if (stops_sifting(pace, sifts)) return;
        }
}

static void rank_rows(void *context, size_t row, size_t end, an_pace pace) {
    const topk_plan *plan = context;
    uint64_t *heap = plan->heaps + (size_t)pace.thread * plan->k;
    for (; row < end; row++) {
        const float *x = plan->rows.x + row * plan->rows.length;
        fill_heap(plan, pace, x, heap);
        if (an_has_stopped(pace.watch)) return;
        for (size_t left = plan->k; left-- > 0 && !stops_sifting(pace, left);) {
            uint32_t position = (uint32_t)heap[0];
            memcpy(plan->rows.out + row * plan->k + left, x + position, sizeof *x);
            if (plan->indices) memcpy(plan->indices + row * plan->k + left, &position, sizeof position);
            heap[0] = heap[left];
            sift_down(heap, left, 0);
        }
    }
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    topk_plan *plan = node->plan;
    plan->indices = node->op->result_count > 1 ? node->results[1].view.at : NULL;
    plan->heaps = an_context_scratch_bytes(ctx, plan->k * (size_t)an_pool_size(ctx->pool) * sizeof *plan->heaps);
    if (!plan->heaps) return ANNEAL_NO_MEMORY;
    return an_rows_run(ctx, node, &plan->rows, rank_rows);
}

const an_cpu_op an_cpu_topk = {
    .plan_size = sizeof(topk_plan),
    .prepare = prepare,
    .run = run,
    .rounding = AN_ROUNDS_NOTHING,
};
