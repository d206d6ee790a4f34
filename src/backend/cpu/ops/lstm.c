/* lstm.c: MIL's lstm. The gates are input, forget, output and cell, and the state stays in fp32 between steps. */
#include "backend/cpu/ops/batched_gemm.h"
#include "backend/cpu/ops/core/copy.h"

enum { INPUT_WEIGHTS, STATE_WEIGHTS, BIAS, PEEPHOLE };
enum { GATE, CELL, OUTPUT, ACTIVATIONS };

/* Each argument's name, and its default. */
static const char *const ACTIVATION_ARGS[ACTIVATIONS][2] = {
    {"recurrent_activation", "sigmoid"}, {"cell_activation", "tanh"}, {"activation", "tanh"}};

typedef struct {
    const an_factor *packed[2][2]; /* by direction; NULL where they are computed */
    an_map_op activations[ACTIVATIONS];
    size_t directions;
    bool reversed, every_step;
    float clip;
} lstm_plan;

/* One direction at work. */
typedef struct {
    const an_cpu_context *ctx;
    const lstm_plan *plan;
    size_t hidden;
    const float *peephole;
} direction;

/* scaled_tanh and sigmoid_hard are missing, since MIL gives an lstm no parameters for them. */
static const struct {
    const char *name;
    an_map_op kernel;
} FUNCTIONS[] = {{"sigmoid", AN_MAP_SIGMOID}, {"tanh", AN_MAP_TANH}, {"relu", AN_MAP_RELU}, {"linear", AN_MAP_COPY}};

static an_code find_activation(const an_op *op, size_t which, an_map_op *out, an_error *error) {
    const char *name = an_arg_string(op, ACTIVATION_ARGS[which][0], ACTIVATION_ARGS[which][1]);
    for (size_t i = 0; i < AN_COUNT(FUNCTIONS); i++) {
        if (strcmp(name, FUNCTIONS[i].name) != 0) continue;
        *out = FUNCTIONS[i].kernel;
        return ANNEAL_OK;
    }
    return an_fail(error, ANNEAL_UNSUPPORTED, "it has no activation %s", name);
}

static bool supports(const an_op *op, an_error *why_not) {
    an_map_op kernel;
    for (size_t i = 0; i < ACTIVATIONS; i++)
        if (find_activation(op, i, &kernel, why_not) != ANNEAL_OK) return false;
    return true;
}

static an_code arrange(an_cpu_context *ctx, const an_cpu_node *node, const an_view *weights, an_factor *out,
                       size_t *count) {
    (void)ctx;
    (void)node;
    *count = 1;
    *out = (an_factor){.k = (size_t)weights->dims[1],
                       .n = (size_t)weights->dims[0],
                       .loose = weights->at,
                       .k_stride = weights->strides[1],
                       .n_stride = weights->strides[0]};
    return ANNEAL_OK;
}

static an_code compile(an_cpu_context *ctx, an_cpu_node *node) {
    const an_op *op = node->op;
    lstm_plan *plan = node->plan;
    const char *way = an_arg_string(op, "direction", "forward");
    plan->directions = strcmp(way, "bidirectional") == 0 ? 2 : 1;
    plan->reversed = strcmp(way, "reverse") == 0;
    plan->every_step = an_arg_number(op, "output_sequence", 0);
    plan->clip = (float)an_arg_number(op, "clip", INFINITY);
    for (size_t i = 0; i < ACTIVATIONS; i++) AN_TRY(find_activation(op, i, &plan->activations[i], ctx->error));
    an_cell_packing packing = {AN_PACKED_FACTOR, 1};
    for (size_t i = 0; i < plan->directions; i++)
        for (size_t which = INPUT_WEIGHTS; which <= STATE_WEIGHTS; which++)
            AN_TRY(an_factor_pack_arg(ctx, node, an_lstm_weights[i][which], packing, arrange, &plan->packed[i][which]));
    return ANNEAL_OK;
}

static an_code find_weights(an_cpu_context *ctx, const an_cpu_node *node, size_t way, size_t which, an_factor *out) {
    const an_factor *packed = ((const lstm_plan *)node->plan)->packed[way][which];
    if (packed) {
        *out = *packed;
        return ANNEAL_OK;
    }
    size_t count;
    AN_TRY(arrange(ctx, node, &an_cell_of(ctx, node->op, an_lstm_weights[way][which])->view, out, &count));
    return an_factor_pack(ctx, out, count, false);
}

static void add_product(const direction *d, float *to, const float *a, const float *b) {
    d->ctx->kernels->tensor->map(AN_MAP_MUL_ADD, to, (an_map_input[]){{a, false}, {b, false}, {to, false}}, d->hidden,
                                 false);
}

static void advance(const direction *d, float *gates, float *h, float *c) {
    const an_cpu_context *ctx = d->ctx;
    const an_map_op *activations = d->plan->activations;
    size_t n = d->hidden;
    float *input = gates, *forget = gates + n, *output = gates + 2 * n, *cell = gates + 3 * n;
    if (d->peephole) add_product(d, input, d->peephole, c);
    if (d->peephole) add_product(d, forget, d->peephole + n, c);
    an_context_map(ctx, ctx->pace, activations[GATE], input, input, NULL, 2 * n);
    an_context_map(ctx, ctx->pace, activations[CELL], cell, cell, NULL, n);
    an_context_map(ctx, ctx->pace, AN_MAP_MUL, c, c, forget, n);
    add_product(d, c, input, cell);
    float high = d->plan->clip, low = -high;
    if (isfinite(high))
        ctx->kernels->tensor->map(AN_MAP_CLIP, c, (an_map_input[]){{c, false}, {&low, true}, {&high, true}}, n, false);
    if (d->peephole) add_product(d, output, d->peephole + 2 * n, c);
    an_context_map(ctx, ctx->pace, activations[GATE], output, output, NULL, n);
    an_context_map(ctx, ctx->pace, activations[OUTPUT], h, c, NULL, n);
    an_context_map(ctx, ctx->pace, AN_MAP_MUL, h, h, output, n);
}

/* The results h and c hold the running state. The inputs' share of the gates is computed for all steps at once. */
static an_code run_direction(an_cpu_context *ctx, const an_cpu_node *node, size_t way, const float *x) {
    const lstm_plan *plan = node->plan;
    const an_view *sizes = &an_cell_of(ctx, node->op, "x")->view, *state = &node->results[1].view;
    size_t steps = (size_t)sizes->dims[0], batch = (size_t)sizes->dims[1], width = (size_t)state->dims[1];
    size_t n = width / plan->directions;
    size_t gates_size;
    if (__builtin_mul_overflow(steps * batch, 4 * n, &gates_size)) gates_size = SIZE_MAX;
    float *h = state->at + way * n;
    float *c = node->results[2].view.at + way * n;
    float *out = node->results->view.at + way * n;
    an_batched_gemm inputs = {.x = x, .runs = 1, .out = an_context_scratch(ctx, gates_size)};
    an_batched_gemm recurrence = {.x = h, .runs = 1, .out = an_context_scratch(ctx, batch * 4 * n)};
    if (!inputs.out || !recurrence.out) return ANNEAL_NO_MEMORY;
    direction d = {ctx, plan, n, NULL};
    AN_TRY(find_weights(ctx, node, way, INPUT_WEIGHTS, &inputs.w));
    AN_TRY(find_weights(ctx, node, way, STATE_WEIGHTS, &recurrence.w));
    AN_TRY(an_cell_dense_arg(ctx, node->op, an_lstm_weights[way][BIAS], &inputs.bias));
    AN_TRY(an_cell_dense_arg(ctx, node->op, an_lstm_weights[way][PEEPHOLE], &d.peephole));
    an_nest_add(&inputs.rows, (int64_t)(steps * batch), sizes->dims[2], 0, (int64_t)(4 * n));
    an_nest_add(&recurrence.rows, (int64_t)batch, (int64_t)width, 0, (int64_t)(4 * n));
    AN_TRY(an_batched_gemm_run(ctx, &inputs));
    for (size_t i = 0; i < steps; i++) {
        size_t step = way || plan->reversed ? steps - 1 - i : i;
        AN_TRY(an_batched_gemm_run(ctx, &recurrence));
        an_context_map(ctx, ctx->pace, AN_MAP_ADD, recurrence.out, recurrence.out, inputs.out + step * batch * 4 * n,
                       batch * 4 * n);
        for (size_t b = 0; b < batch; b++) {
            if (an_stops_after(ctx->pace, 16 * (n + AN_WIDEST))) return ANNEAL_CANCELLED;
            advance(&d, recurrence.out + b * 4 * n, h + b * width, c + b * width);
            memcpy(out + ((plan->every_step ? step : 0) * batch + b) * width, h + b * width, n * sizeof *h);
        }
    }
    return ANNEAL_OK;
}

static an_code run(an_cpu_context *ctx, an_cpu_node *node) {
    const float *x;
    AN_TRY(an_cell_dense_arg(ctx, node->op, "x", &x));
    an_copy_view(ctx, node->results[1].view, an_cell_of(ctx, node->op, "initial_h")->view);
    an_copy_view(ctx, node->results[2].view, an_cell_of(ctx, node->op, "initial_c")->view);
    for (size_t way = 0; way < ((const lstm_plan *)node->plan)->directions; way++)
        AN_TRY(run_direction(ctx, node, way, x));
    return ANNEAL_OK;
}

const an_cpu_op an_cpu_lstm = {
    .supports = supports,
    .plan_size = sizeof(lstm_plan),
    .compile = compile,
    .run = run,
};
