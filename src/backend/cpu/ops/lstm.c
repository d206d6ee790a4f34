/* lstm.c: the gates are input, forget, output and cell. The state stays in fp32 from step to step. */
#include "backend/cpu/ops/gemm.h"

enum { INPUT_WEIGHTS, STATE_WEIGHTS, BIAS, PEEPHOLE };
enum { GATE, CELL, OUTPUT, ACTIVATIONS };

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
    const an_graph *graph;
    const lstm_plan *plan;
    size_t hidden;
    const float *peephole;
} direction;

/* MIL gives the other two no parameters here, and does not say which it means. */
bool an_lstm_supported(const an_op *op, an_error *why_not) {
    for (size_t i = 0; i < ACTIVATIONS; i++) {
        const char *name = an_arg_string(op, ACTIVATION_ARGS[i][0], ACTIVATION_ARGS[i][1]);
        if (an_is_among(name, "sigmoid tanh relu linear")) continue;
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "it has no activation %s", name);
        return false;
    }
    return true;
}

static an_code arrange(an_graph *g, const an_node *node, const an_view *weights, an_factor *out, size_t *count) {
    (void)g, (void)node;
    *count = 1;
    *out = (an_factor){.k = (size_t)weights->dims[1],
                       .n = (size_t)weights->dims[0],
                       .loose = weights->at,
                       .k_stride = weights->strides[1],
                       .n_stride = weights->strides[0]};
    return ANNEAL_OK;
}

static an_code compile(an_graph *g, an_node *node) {
    const an_op *op = node->op;
    lstm_plan *plan = node->plan;
    char way = an_arg_string(op, "direction", "forward")[0];
    plan->directions = way == 'b' ? 2 : 1;
    plan->reversed = way == 'r';
    plan->every_step = an_arg_number(op, "output_sequence", 0);
    plan->clip = (float)an_arg_number(op, "clip", INFINITY);
    for (size_t i = 0; i < ACTIVATIONS; i++) {
        char name = an_arg_string(op, ACTIVATION_ARGS[i][0], ACTIVATION_ARGS[i][1])[0];
        plan->activations[i] = name == 's'   ? AN_MAP_SIGMOID
                               : name == 't' ? AN_MAP_TANH
                               : name == 'r' ? AN_MAP_RELU
                                             : AN_MAP_COPY;
    }
    for (size_t i = 0; i < 2 * plan->directions; i++) /* packed as a linear packs them */
        AN_TRY(an_pack_arg(g, node, an_lstm_weights[i / 2][i % 2], 2, arrange, &plan->packed[i / 2][i % 2]));
    return ANNEAL_OK;
}

static an_code find_weights(an_graph *g, const an_node *node, size_t way, size_t which, an_factor *out) {
    const an_factor *packed = ((const lstm_plan *)node->plan)->packed[way][which];
    if (packed) *out = *packed;
    if (packed) return ANNEAL_OK;
    size_t count;
    AN_TRY(arrange(g, node, &an_cell_of(g, node->op, an_lstm_weights[way][which])->view, out, &count));
    return an_pack(g, out, count, false);
}

static void add_product(const direction *d, float *to, const float *a, const float *b) {
    d->graph->kernels->tensor->map(AN_MAP_MUL_ADD, to, (an_map_input[]){{a, false}, {b, false}, {to, false}}, d->hidden,
                                   false);
}

static void advance(const direction *d, float *gates, float *h, float *c) {
    const an_graph *g = d->graph;
    const an_map_op *activations = d->plan->activations;
    size_t n = d->hidden;
    float *input = gates, *forget = gates + n, *output = gates + 2 * n, *cell = gates + 3 * n;
    if (d->peephole) add_product(d, input, d->peephole, c);
    if (d->peephole) add_product(d, forget, d->peephole + n, c);
    an_map(g, g->pace, activations[GATE], input, input, NULL, 2 * n);
    an_map(g, g->pace, activations[CELL], cell, cell, NULL, n);
    an_map(g, g->pace, AN_MAP_MUL, c, c, forget, n);
    add_product(d, c, input, cell);
    float high = d->plan->clip, low = -high;
    if (isfinite(high))
        g->kernels->tensor->map(AN_MAP_CLIP, c, (an_map_input[]){{c, false}, {&low, true}, {&high, true}}, n, false);
    if (d->peephole) add_product(d, output, d->peephole + 2 * n, c);
    an_map(g, g->pace, activations[GATE], output, output, NULL, n);
    an_map(g, g->pace, activations[OUTPUT], h, c, NULL, n);
    an_map(g, g->pace, AN_MAP_MUL, h, h, output, n);
}

/* The results h and c hold the running state. The inputs' share of the gates is computed for all steps at once. */
static an_code run_direction(an_graph *g, const an_node *node, size_t way, const float *x) {
    const lstm_plan *plan = node->plan;
    const an_view *sizes = &an_cell_of(g, node->op, "x")->view, *state = &an_result(g, node, 1)->view;
    size_t steps = (size_t)sizes->dims[0], batch = (size_t)sizes->dims[1], width = (size_t)state->dims[1];
    size_t n = width / plan->directions, gates_size;
    if (__builtin_mul_overflow(steps * batch, 4 * n, &gates_size)) gates_size = SIZE_MAX;
    float *h = state->at + way * n, *c = an_result(g, node, 2)->view.at + way * n,
          *out = an_result(g, node, 0)->view.at + way * n;
    an_gemm inputs = {.x = x, .runs = 1, .out = an_scratch(g, gates_size)},
            recurrence = {.x = h, .runs = 1, .out = an_scratch(g, batch * 4 * n)};
    if (!inputs.out || !recurrence.out) return ANNEAL_NO_MEMORY;
    direction d = {g, plan, n, NULL};
    AN_TRY(find_weights(g, node, way, INPUT_WEIGHTS, &inputs.w));
    AN_TRY(find_weights(g, node, way, STATE_WEIGHTS, &recurrence.w));
    AN_TRY(an_dense_arg(g, node->op, an_lstm_weights[way][BIAS], &inputs.bias));
    AN_TRY(an_dense_arg(g, node->op, an_lstm_weights[way][PEEPHOLE], &d.peephole));
    an_nest_add(&inputs.rows, (int64_t)(steps * batch), sizes->dims[2], 0, (int64_t)(4 * n));
    an_nest_add(&recurrence.rows, (int64_t)batch, (int64_t)width, 0, (int64_t)(4 * n));
    AN_TRY(an_multiply(g, &inputs));
    for (size_t i = 0; i < steps; i++) {
        size_t step = way || plan->reversed ? steps - 1 - i : i;
        AN_TRY(an_multiply(g, &recurrence));
        an_map(g, g->pace, AN_MAP_ADD, recurrence.out, recurrence.out, inputs.out + step * batch * 4 * n,
               batch * 4 * n);
        for (size_t b = 0; b < batch; b++) {
            if (an_stops_after(g->pace, 16 * (n + AN_WIDEST))) return ANNEAL_CANCELLED;
            advance(&d, recurrence.out + b * 4 * n, h + b * width, c + b * width);
            memcpy(out + ((plan->every_step ? step : 0) * batch + b) * width, h + b * width, n * sizeof *h);
        }
    }
    return ANNEAL_OK;
}

static an_code run(an_graph *g, an_node *node) {
    const float *x;
    AN_TRY(an_dense_arg(g, node->op, "x", &x));
    an_copy(g, an_result(g, node, 1)->view, an_cell_of(g, node->op, "initial_h")->view);
    an_copy(g, an_result(g, node, 2)->view, an_cell_of(g, node->op, "initial_c")->view);
    for (size_t way = 0; way < ((const lstm_plan *)node->plan)->directions; way++)
        AN_TRY(run_direction(g, node, way, x));
    for (size_t i = 0; i < 3; i++) an_narrow(g, an_result(g, node, i));
    return ANNEAL_OK;
}

const an_handler an_recurring = {sizeof(lstm_plan), compile, NULL, run, false};
