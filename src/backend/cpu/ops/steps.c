#include "backend/cpu/ops/steps.h"

typedef struct {
    const an_graph *graph;
    const an_node *node;
    an_steps *list;
    an_source results[AN_MOST_FUSED];
    uint32_t busy; /* a bit for each register */
    const an_op *op;
} lister;

static const an_source NONE = {AN_FROM_NOWHERE, 0};

static an_source integer(int32_t number) { return (an_source){AN_FROM_NUMBER, (uint32_t)number}; }

static an_source real(double number) {
    an_source source = {AN_FROM_NUMBER, 0};
    an_element_set(AN_FP32, &source.bits, 0, number);
    return source;
}

/* A setting, whose default has the precision of x. */
static an_source setting(const lister *l, const char *name, double usual) {
    uint32_t bits = 0;
    an_dtype dtype = l->op->results->type.dtype;
    an_element_set(dtype, &bits, 0, usual);
    return real(an_arg_number(l->op, name, an_element_get(dtype, &bits, 0)));
}

static an_source along(lister *l, const char *name, int axis) {
    const an_value *value = an_op_arg(l->op, name);
    if (!value) return NONE;
    for (size_t i = 0; i < l->node->fused_count; i++)
        if (value->op == l->node->fused[i]) return l->results[i];
    l->list->leaves[l->list->leaf_count] = (an_leaf){l->graph->cells[value->id], value->type.rank ? axis : -1};
    return (an_source){AN_FROM_LEAF, (uint32_t)l->list->leaf_count++};
}

static an_source operand(lister *l, const char *name) { return along(l, name, -1); }

/* A register is read by one step only, so it is free as soon as that is listed. */
static an_source step3(lister *l, an_map_op op, an_source a, an_source b, an_source c) {
    an_map_step *step = &l->list->steps[l->list->step_count++];
    *step = (an_map_step){.op = op, .in = {a, b, c}};
    for (size_t i = 0; i < 3; i++)
        if (step->in[i].from == AN_FROM_REGISTER) l->busy &= ~(1U << step->in[i].bits);
    step->out = (uint32_t)__builtin_ctz(~l->busy);
    l->busy |= 1U << step->out;
    return (an_source){AN_FROM_REGISTER, step->out};
}

static an_source step2(lister *l, an_map_op op, an_source a, an_source b) { return step3(l, op, a, b, NONE); }
static an_source step1(lister *l, an_map_op op, an_source a) { return step3(l, op, a, NONE, NONE); }

/* Brings the last step's result to a type's precision or range. */
static an_source narrowed(lister *l, an_source last, an_dtype dtype) {
    if (dtype == AN_FP16) l->list->steps[l->list->step_count - 1].round = true;
    if (dtype == AN_BF16) l->list->steps[l->list->step_count - 1].round_bf16 = true;
    if (!an_dtype_is_short(dtype)) return last;
    return step3(l, AN_MAP_INT_WRAP, last, integer((int32_t)an_dtype_least(dtype)),
                 integer((1 << an_dtype_bits(dtype)) - 1));
}

static an_source cast(lister *l, an_source x, bool from_float) {
    an_dtype to = l->op->results->type.dtype;
    if (to == AN_BOOL) return step2(l, from_float ? AN_MAP_NOT_EQUAL : AN_MAP_INT_NOT_EQUAL, x, integer(0));
    return step1(l,
                 from_float == an_dtype_is_float(to) ? AN_MAP_COPY
                 : from_float                        ? AN_MAP_TO_INT
                                                     : AN_MAP_TO_FLOAT,
                 x);
}

/* The exponents that converters write have instructions of their own. */
static an_source power(lister *l, an_source x) {
    double exponent = an_arg_number(l->op, "y", NAN);
    if (exponent == 2) return step2(l, AN_MAP_MUL, x, x);
    if (exponent == 0.5) return step1(l, AN_MAP_SQRT, x);
    if (exponent == -0.5) return step2(l, AN_MAP_RSQRT, x, real(0));
    if (exponent == -1) return step2(l, AN_MAP_DIV, real(1), x);
    return exponent == 3 ? step1(l, AN_MAP_CUBE, x) : step2(l, AN_MAP_POW, x, operand(l, "y"));
}

static int quantized_axis(const an_op *op) {
    int axis = -1;
    (void)an_axis_of(op, "axis", 0, op->results->type.rank, &axis, NULL);
    return axis;
}

static an_source quantize(lister *l) {
    int axis = quantized_axis(l->op);
    an_dtype integers = l->op->results->type.dtype;
    an_source x = operand(l, "input"), zero = along(l, "zero_point", axis);
    x = narrowed(l, step2(l, AN_MAP_DIV, x, along(l, "scale", axis)), an_op_arg(l->op, "input")->type.dtype);
    x = step1(l, AN_MAP_ROUND, x);
    if (zero.from) x = step2(l, AN_MAP_ADD, x, step1(l, AN_MAP_TO_FLOAT, zero));
    return step1(l, AN_MAP_TO_INT,
                 step3(l, AN_MAP_CLIP, x, real(an_dtype_least(integers)), real(an_dtype_most(integers))));
}

static an_source dequantize(lister *l) {
    int axis = quantized_axis(l->op);
    an_source x = operand(l, "input"), zero = along(l, "zero_point", axis);
    x = step1(l, AN_MAP_TO_FLOAT, zero.from ? step2(l, AN_MAP_INT_SUB, x, zero) : x);
    return step2(l, AN_MAP_MUL, x, along(l, "scale", axis));
}

static an_source batch_norm(lister *l, an_source x) {
    x = step2(l, AN_MAP_SUB, x, along(l, "mean", 1));
    x = step2(l, AN_MAP_MUL, x, step2(l, AN_MAP_RSQRT, along(l, "variance", 1), setting(l, "epsilon", 1e-5)));
    an_source gamma = along(l, "gamma", 1), beta = along(l, "beta", 1);
    return step3(l, AN_MAP_MUL_ADD, x, gamma.from ? gamma : real(1), beta);
}

static an_map_op gelu_kind(const an_op *op) {
    char mode = an_arg_string(op, "mode", "EXACT")[0];
    return mode == 'T' ? AN_MAP_GELU_TANH : mode == 'S' ? AN_MAP_GELU_SIGMOID : AN_MAP_GELU;
}

/* The kernel for floats and that for integers, of those operations that are one kernel on x and any y. */
static const an_map_op KERNELS[][2] = {
    [AN_OP_ABS] = {AN_MAP_ABS, AN_MAP_INT_ABS},
    [AN_OP_ADD] = {AN_MAP_ADD, AN_MAP_INT_ADD},
    [AN_OP_CEIL] = {AN_MAP_CEIL},
    [AN_OP_CLIP] = {AN_MAP_CLIP, AN_MAP_INT_CLIP},
    [AN_OP_COS] = {AN_MAP_COS},
    [AN_OP_EQUAL] = {AN_MAP_EQUAL, AN_MAP_INT_EQUAL},
    [AN_OP_ERF] = {AN_MAP_ERF},
    [AN_OP_EXP] = {AN_MAP_EXP},
    [AN_OP_EXP2] = {AN_MAP_EXP2},
    [AN_OP_FLOOR] = {AN_MAP_FLOOR},
    [AN_OP_FLOOR_DIV] = {AN_MAP_FLOOR_DIV, AN_MAP_INT_FLOOR_DIV},
    [AN_OP_GREATER] = {AN_MAP_LESS, AN_MAP_INT_LESS},
    [AN_OP_GREATER_EQUAL] = {AN_MAP_LESS_EQUAL, AN_MAP_INT_LESS_EQUAL},
    [AN_OP_LESS] = {AN_MAP_LESS, AN_MAP_INT_LESS},
    [AN_OP_LESS_EQUAL] = {AN_MAP_LESS_EQUAL, AN_MAP_INT_LESS_EQUAL},
    [AN_OP_LOGICAL_AND] = {[1] = AN_MAP_INT_MIN},
    [AN_OP_LOGICAL_NOT] = {[1] = AN_MAP_INT_EQUAL}, /* an absent operand is 0 */
    [AN_OP_LOGICAL_OR] = {[1] = AN_MAP_INT_MAX},
    [AN_OP_LOGICAL_XOR] = {[1] = AN_MAP_INT_NOT_EQUAL},
    [AN_OP_MAXIMUM] = {AN_MAP_MAX, AN_MAP_INT_MAX},
    [AN_OP_MINIMUM] = {AN_MAP_MIN, AN_MAP_INT_MIN},
    [AN_OP_MOD] = {AN_MAP_MOD, AN_MAP_INT_MOD},
    [AN_OP_MUL] = {AN_MAP_MUL, AN_MAP_INT_MUL},
    [AN_OP_NOT_EQUAL] = {AN_MAP_NOT_EQUAL, AN_MAP_INT_NOT_EQUAL},
    [AN_OP_REAL_DIV] = {AN_MAP_DIV, AN_MAP_INT_DIV},
    [AN_OP_RELU] = {AN_MAP_RELU},
    [AN_OP_ROUND] = {AN_MAP_ROUND},
    [AN_OP_SIGMOID] = {AN_MAP_SIGMOID},
    [AN_OP_SIGN] = {AN_MAP_SIGN, AN_MAP_INT_SIGN},
    [AN_OP_SILU] = {AN_MAP_SILU},
    [AN_OP_SIN] = {AN_MAP_SIN},
    [AN_OP_SQRT] = {AN_MAP_SQRT},
    [AN_OP_SQUARE] = {AN_MAP_MUL, AN_MAP_INT_MUL},
    [AN_OP_SUB] = {AN_MAP_SUB, AN_MAP_INT_SUB},
    [AN_OP_TANH] = {AN_MAP_TANH},
};

static an_source list_on_x(lister *l, an_source x, bool floats) {
    an_op_kind kind = l->op->kind;
    switch (kind) {
    case AN_OP_CAST: return cast(l, x, floats);
    case AN_OP_BATCH_NORM: return batch_norm(l, x);
    case AN_OP_POW: return floats ? power(l, x) : step2(l, AN_MAP_INT_POW, x, operand(l, "y"));
    case AN_OP_GELU: return step1(l, gelu_kind(l->op), x);
    case AN_OP_INVERSE: return step2(l, AN_MAP_INVERSE, x, setting(l, "epsilon", 1e-4));
    case AN_OP_LOG: return step2(l, AN_MAP_LOG, x, setting(l, "epsilon", 1e-45));
    case AN_OP_RSQRT: return step2(l, AN_MAP_RSQRT, x, setting(l, "epsilon", 1e-12));
    case AN_OP_LEAKY_RELU: return step2(l, AN_MAP_LEAKY_RELU, x, setting(l, "alpha", 0.01));
    case AN_OP_SIGMOID_HARD: return step3(l, AN_MAP_SIGMOID_HARD, x, setting(l, "alpha", 0.2), setting(l, "beta", 0.5));
    case AN_OP_RELU6: return step3(l, AN_MAP_CLIP, x, real(0), real(6));
    case AN_OP_CLIP: return step3(l, KERNELS[kind][!floats], x, operand(l, "alpha"), operand(l, "beta"));
    case AN_OP_SQUARE: return step2(l, KERNELS[kind][!floats], x, x);
    case AN_OP_GREATER:
    case AN_OP_GREATER_EQUAL: return step2(l, KERNELS[kind][!floats], operand(l, "y"), x);
    default: return step2(l, KERNELS[kind][!floats], x, operand(l, "y"));
    }
}

static an_source list_op(lister *l) {
    an_dtype dtype = l->op->results->type.dtype;
    switch (l->op->kind) {
    case AN_OP_SELECT: return step3(l, AN_MAP_SELECT, operand(l, "cond"), operand(l, "a"), operand(l, "b"));
    case AN_OP_QUANTIZE: return quantize(l);
    case AN_OP_DEQUANTIZE: return narrowed(l, dequantize(l), dtype);
    case AN_OP_SWIGLU: {
        an_source gate = narrowed(l, step1(l, AN_MAP_SILU, operand(l, "gate")), dtype);
        return narrowed(l, step2(l, AN_MAP_MUL, gate, operand(l, "up")), dtype);
    }
    default:
        return narrowed(l, list_on_x(l, operand(l, "x"), an_dtype_is_float(an_op_arg(l->op, "x")->type.dtype)), dtype);
    }
}

void an_list_steps(const an_graph *graph, const an_node *node, an_steps *out) {
    lister l = {.graph = graph, .node = node, .list = out};
    out->step_count = out->leaf_count = 0;
    for (size_t i = 0; i < node->fused_count; i++) {
        l.op = node->fused[i];
        l.results[i] = list_op(&l);
    }
}
