/* cumsum.c: running sums along an axis, kept in double precision. */
#include "backend/cpu/ops/rows.h"

typedef struct {
    an_rows rows;
    bool reverse, exclusive;
} cumsum_plan;

static an_code prepare(an_cpu_context *ctx, an_cpu_node *node) {
    cumsum_plan *plan = node->plan;
    plan->reverse = an_arg_number(node->op, "reverse", 0);
    plan->exclusive = an_arg_number(node->op, "exclusive", 0);
    AN_TRY(an_rows_prepare(ctx, node, &plan->rows));
    an_rows_lay_out_results(&plan->rows, node);
    return ANNEAL_OK;
}

static void sum_rows(void *context, size_t row, size_t end, an_pace pace) {
    const cumsum_plan *plan = context;
    const an_rows *r = &plan->rows;
    for (; row < end; row++) {
        double sum = 0;
        for (size_t step = 0; step < r->length && !an_stops_at(pace, step); step++) {
            size_t i = row * r->length + (plan->reverse ? r->length - 1 - step : step);
            double next = sum + an_rows_element(r, r->x, i);
            an_element_set(r->floats ? AN_FP32 : AN_INT32, r->out, i, plan->exclusive ? sum : next);
            sum = next;
        }
    }
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    cumsum_plan *plan = node->plan;
    return an_rows_run(ctx, node, &plan->rows, sum_rows);
}

const an_cpu_op an_cpu_cumsum = {
    .plan_size = sizeof(cumsum_plan),
    .prepare = prepare,
    .run = run,
};
