/* reduce.c: the operations that make one number of each row. */
#include "backend/cpu/ops/rows.h"
#include "base/assert.h"

typedef double (*reduce_fn)(const an_rows *r, an_pace pace, const float *x);

typedef struct {
    an_rows rows;
    reduce_fn reduce;
    an_dtype held_as; /* of the result */
} reduce_plan;

/* The first position of the largest element times `sign`. NaN beats everything. */
static size_t find_extreme(const an_rows *r, an_pace pace, const float *x, double sign) {
    size_t best = 0;
    double most = -INFINITY;
    for (size_t at = 0, part; (part = an_stretch(pace, at, r->length)); at += part)
        for (size_t i = at; i < at + part; i++) {
            double number = sign * an_rows_element(r, x, i);
            if (number <= most) continue;
            if (isnan(number)) return i;
            best = i;
            most = number;
        }
    return best;
}

static double sum(const an_rows *r, an_pace pace, const float *x) { return an_rows_sum(r, pace, x, false); }
static double mean(const an_rows *r, an_pace pace, const float *x) { return sum(r, pace, x) / (double)r->length; }
static double l2_norm(const an_rows *r, an_pace pace, const float *x) { return sqrt(an_rows_sum(r, pace, x, true)); }
static double argmax(const an_rows *r, an_pace pace, const float *x) { return (double)find_extreme(r, pace, x, 1); }
static double argmin(const an_rows *r, an_pace pace, const float *x) { return (double)find_extreme(r, pace, x, -1); }

static double max(const an_rows *r, an_pace pace, const float *x) {
    return r->length ? an_rows_element(r, x, find_extreme(r, pace, x, 1)) : -INFINITY;
}

static double min(const an_rows *r, an_pace pace, const float *x) {
    return r->length ? an_rows_element(r, x, find_extreme(r, pace, x, -1)) : INFINITY;
}

static const reduce_fn REDUCTIONS[AN_OP_COUNT] = {
    [AN_OP_REDUCE_SUM] = sum,       [AN_OP_REDUCE_MEAN] = mean, [AN_OP_REDUCE_L2_NORM] = l2_norm,
    [AN_OP_REDUCE_MAX] = max,       [AN_OP_REDUCE_MIN] = min,   [AN_OP_REDUCE_ARGMAX] = argmax,
    [AN_OP_REDUCE_ARGMIN] = argmin,
};

static bool supports(const an_op *op, an_error *why_not) {
    if (!REDUCTIONS[op->kind]) an_error_set(why_not, ANNEAL_UNSUPPORTED, "it has no kernel for it");
    return REDUCTIONS[op->kind] != NULL;
}

static an_code prepare(an_cpu_context *ctx, an_cpu_node *node) {
    reduce_plan *plan = node->plan;
    plan->reduce = REDUCTIONS[node->op->kind];
    plan->held_as = an_cell_is_float(node->results) ? AN_FP32 : AN_INT32;
    AN_ASSERT(plan->reduce);
    return an_rows_prepare(ctx, node, &plan->rows);
}

static void reduce_rows(void *context, size_t row, size_t end, an_pace pace) {
    const reduce_plan *plan = context;
    const an_rows *r = &plan->rows;
    for (; row < end; row++) an_element_set(plan->held_as, r->out, row, plan->reduce(r, pace, r->x + row * r->length));
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    reduce_plan *plan = node->plan;
    return an_rows_run(ctx, node, &plan->rows, reduce_rows);
}

const an_cpu_op an_cpu_reduce = {
    .supports = supports,
    .plan_size = sizeof(reduce_plan),
    .prepare = prepare,
    .run = run,
};
