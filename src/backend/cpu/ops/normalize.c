/* normalize.c: softmax, layer_norm, instance_norm and l2_norm. */
#include "backend/cpu/ops/rows.h"

typedef struct {
    an_rows rows;
    const an_tensor_kernels *kernels;
    size_t channels;
    float epsilon;
    bool round;
    const float *gamma, *beta; /* while it runs; NULL if absent */
} norm_plan;

static an_code prepare(an_cpu_context *ctx, an_cpu_node *node) {
    norm_plan *plan = node->plan;
    plan->kernels = ctx->kernels->tensor;
    plan->channels = (size_t)node->results->view.dims[1];
    plan->epsilon = (float)an_arg_number(node->op, "epsilon", node->op->kind == AN_OP_L2_NORM ? 1e-6 : 1e-5);
    plan->round = an_cell_is_half(node->results);
    AN_TRY(an_rows_prepare(ctx, node, &plan->rows));
    an_rows_lay_out_results(&plan->rows, node);
    return ANNEAL_OK;
}

static void softmax_rows(void *context, size_t row, size_t end, an_pace pace) {
    const norm_plan *plan = context;
    const an_rows *r = &plan->rows;
    for (; row < end; row++)
        plan->kernels->softmax(r->out + row * r->length, r->x + row * r->length, r->length, plan->round, pace);
}

static void layer_norm_rows(void *context, size_t row, size_t end, an_pace pace) {
    const norm_plan *plan = context;
    const an_rows *r = &plan->rows;
    for (; row < end; row++)
        plan->kernels->layer_norm(r->out + row * r->length, r->x + row * r->length, plan->gamma, plan->beta,
                                  plan->epsilon, r->length, plan->round, pace);
}

static void scale_row(const norm_plan *plan, an_pace pace, float *out, const float *x, float scale, float shift) {
    for (size_t at = 0, part; (part = an_stretch(pace, at, plan->rows.length)); at += part) {
        an_map_input operands[3] = {{x + at, false}, {&scale, true}, {&shift, true}};
        plan->kernels->map(AN_MAP_MUL_ADD, out + at, operands, part, plan->round);
    }
}

static void instance_norm_rows(void *context, size_t row, size_t end, an_pace pace) {
    const norm_plan *plan = context;
    const an_rows *r = &plan->rows;
    for (; row < end; row++) {
        float *out = r->out + row * r->length;
        size_t channel = row % plan->channels;
        plan->kernels->layer_norm(out, r->x + row * r->length, NULL, NULL, plan->epsilon, r->length, false, pace);
        scale_row(plan, pace, out, out, plan->gamma ? plan->gamma[channel] : 1, plan->beta ? plan->beta[channel] : 0);
    }
}

static void l2_norm_rows(void *context, size_t row, size_t end, an_pace pace) {
    const norm_plan *plan = context;
    const an_rows *r = &plan->rows;
    for (; row < end; row++) {
        const float *x = r->x + row * r->length;
        double length = sqrt(an_rows_sum(r, pace, x, true) + plan->epsilon);
        scale_row(plan, pace, r->out + row * r->length, x, (float)(1 / length), 0);
    }
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node, an_parallel_fn work) {
    norm_plan *plan = node->plan;
    AN_TRY(an_cell_dense_arg(ctx, node->op, "gamma", &plan->gamma));
    AN_TRY(an_cell_dense_arg(ctx, node->op, "beta", &plan->beta));
    return an_rows_run(ctx, node, &plan->rows, work);
}

static an_code run_softmax(an_cpu_context *ctx, an_cpu_node *node) { return run(ctx, node, softmax_rows); }
static an_code run_layer_norm(an_cpu_context *ctx, an_cpu_node *node) { return run(ctx, node, layer_norm_rows); }
static an_code run_instance_norm(an_cpu_context *ctx, an_cpu_node *node) { return run(ctx, node, instance_norm_rows); }
static an_code run_l2_norm(an_cpu_context *ctx, an_cpu_node *node) { return run(ctx, node, l2_norm_rows); }

const an_cpu_op an_cpu_softmax = {
    .plan_size = sizeof(norm_plan),
    .prepare = prepare,
    .run = run_softmax,
    .rounding = AN_ROUNDS_FP16_ITSELF,
};

const an_cpu_op an_cpu_layer_norm = {
    .plan_size = sizeof(norm_plan),
    .prepare = prepare,
    .run = run_layer_norm,
    .rounding = AN_ROUNDS_FP16_ITSELF,
};

const an_cpu_op an_cpu_instance_norm = {
    .plan_size = sizeof(norm_plan),
    .prepare = prepare,
    .run = run_instance_norm,
    .rounding = AN_ROUNDS_FP16_ITSELF,
};

const an_cpu_op an_cpu_l2_norm = {
    .plan_size = sizeof(norm_plan),
    .prepare = prepare,
    .run = run_l2_norm,
    .rounding = AN_ROUNDS_FP16_ITSELF,
};
