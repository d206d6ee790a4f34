#include "backend/cpu/ops/map_program.h"

#include "base/assert.h"

typedef struct {
    const an_cpu_context *ctx;
    const an_cpu_node *node;
    an_map_program *program;
    an_map_source results[AN_MOST_FUSED];
    uint32_t busy;    /* a bit for each register */
    const an_op *op;  /* the one that is being added */
    an_map_op kernel; /* the one that its rule names for its kind of number */
} builder;

static const an_map_source NONE = {AN_FROM_NOWHERE, 0};

static an_map_source integer(int32_t number) { return (an_map_source){AN_FROM_NUMBER, (uint32_t)number}; }

static an_map_source real(double number) {
    an_map_source source = {AN_FROM_NUMBER, 0};
    an_element_set(AN_FP32, &source.bits, 0, number);
    return source;
}

/* A setting, whose default has the precision of x. */
static an_map_source setting(const builder *m, const char *name, double usual) {
    uint32_t bits = 0;
    an_dtype dtype = m->op->results->type.dtype;
    an_element_set(dtype, &bits, 0, usual);
    return real(an_arg_number(m->op, name, an_element_get(dtype, &bits, 0)));
}

/* An argument: an earlier result of the tree, or a leaf whose vector runs along `axis`. */
static an_map_source along(builder *m, const char *name, int axis) {
    const an_value *value = an_op_arg(m->op, name);
    if (!value) return NONE;
    for (size_t i = 0; i < m->node->fused_count; i++)
        if (value->op == m->node->fused[i]) return m->results[i];
    AN_ASSERT(m->program->leaf_count < AN_MAP_MOST_LEAVES);
    uint32_t leaf = (uint32_t)m->program->leaf_count++;
    m->program->leaves[leaf] = (an_map_leaf){m->ctx->cells[value->id], value->type.rank ? axis : -1};
    return (an_map_source){AN_FROM_LEAF, leaf};
}

static an_map_source operand(builder *m, const char *name) { return along(m, name, -1); }

/* A register is read by one step only, so it is free as soon as that is listed. */
static an_map_source step3(builder *m, an_map_op op, an_map_source a, an_map_source b, an_map_source c) {
    AN_ASSERT(m->program->step_count < AN_MAP_MOST_STEPS);
    an_map_step *step = &m->program->steps[m->program->step_count++];
    *step = (an_map_step){.op = op, .in = {a, b, c}};
    for (size_t i = 0; i < 3; i++)
        if (step->in[i].from == AN_FROM_REGISTER) m->busy &= ~(1U << step->in[i].bits);
    step->out = (uint32_t)__builtin_ctz(~m->busy);
    AN_ASSERT(step->out < AN_MAP_REGISTERS);
    m->busy |= 1U << step->out;
    return (an_map_source){AN_FROM_REGISTER, step->out};
}

static an_map_source step2(builder *m, an_map_op op, an_map_source a, an_map_source b) {
    return step3(m, op, a, b, NONE);
}
static an_map_source step1(builder *m, an_map_op op, an_map_source a) { return step3(m, op, a, NONE, NONE); }

/* Brings the last step's result to a type's precision or range. */
static an_map_source narrowed(builder *m, an_map_source last, an_dtype dtype) {
    if (dtype == AN_FP16) m->program->steps[m->program->step_count - 1].round_fp16 = true;
    if (dtype == AN_BF16) m->program->steps[m->program->step_count - 1].round_bf16 = true;
    if (!an_dtype_is_short(dtype)) return last;
    return step3(m, AN_MAP_INT_WRAP, last, integer((int32_t)an_dtype_least(dtype)),
                 integer((1 << an_dtype_bits(dtype)) - 1));
}

/* ---- Rules: each adds the steps of one operation, and gives the last one's result ---- */

static bool takes_floats(const an_op *op) {
    const an_value *x = an_op_arg(op, "x");
    return x && an_dtype_is_float(x->type.dtype);
}

/* One kernel, on x and any y. */
static an_map_source plain(builder *m) {
    an_map_source x = operand(m, "x");
    return step2(m, m->kernel, x, operand(m, "y"));
}

static an_map_source swapped(builder *m) {
    an_map_source x = operand(m, "x");
    return step2(m, m->kernel, operand(m, "y"), x);
}

static an_map_source square(builder *m) {
    an_map_source x = operand(m, "x");
    return step2(m, m->kernel, x, x);
}

static an_map_source clip(builder *m) {
    an_map_source x = operand(m, "x");
    return step3(m, m->kernel, x, operand(m, "alpha"), operand(m, "beta"));
}

static an_map_source relu6(builder *m) { return step3(m, AN_MAP_CLIP, operand(m, "x"), real(0), real(6)); }

static an_map_source inverse(builder *m) {
    return step2(m, AN_MAP_INVERSE, operand(m, "x"), setting(m, "epsilon", 1e-4));
}

static an_map_source logarithm(builder *m) {
    return step2(m, AN_MAP_LOG, operand(m, "x"), setting(m, "epsilon", 1e-45));
}

static an_map_source rsqrt(builder *m) { return step2(m, AN_MAP_RSQRT, operand(m, "x"), setting(m, "epsilon", 1e-12)); }

static an_map_source leaky_relu(builder *m) {
    return step2(m, AN_MAP_LEAKY_RELU, operand(m, "x"), setting(m, "alpha", 0.01));
}

static an_map_source sigmoid_hard(builder *m) {
    return step3(m, AN_MAP_SIGMOID_HARD, operand(m, "x"), setting(m, "alpha", 0.2), setting(m, "beta", 0.5));
}

static an_map_source gelu(builder *m) {
    const char *mode = an_arg_string(m->op, "mode", "EXACT");
    an_map_op kernel = AN_MAP_GELU;
    if (strcmp(mode, "TANH_APPROXIMATION") == 0) kernel = AN_MAP_GELU_TANH;
    if (strcmp(mode, "SIGMOID_APPROXIMATION") == 0) kernel = AN_MAP_GELU_SIGMOID;
    return step1(m, kernel, operand(m, "x"));
}

static an_map_source select_either(builder *m) {
    return step3(m, AN_MAP_SELECT, operand(m, "cond"), operand(m, "a"), operand(m, "b"));
}

static an_map_source swiglu(builder *m) {
    an_map_source gate = narrowed(m, step1(m, AN_MAP_SILU, operand(m, "gate")), m->op->results->type.dtype);
    return step2(m, AN_MAP_MUL, gate, operand(m, "up"));
}

static an_map_source cast(builder *m) {
    an_map_source x = operand(m, "x");
    an_dtype to = m->op->results->type.dtype;
    bool from_float = takes_floats(m->op);
    if (to == AN_BOOL) return step2(m, from_float ? AN_MAP_NOT_EQUAL : AN_MAP_INT_NOT_EQUAL, x, integer(0));
    if (from_float == an_dtype_is_float(to)) return step1(m, AN_MAP_COPY, x);
    return step1(m, from_float ? AN_MAP_TO_INT : AN_MAP_TO_FLOAT, x);
}

/* The exponents that converters write have instructions of their own. */
static an_map_source power(builder *m) {
    an_map_source x = operand(m, "x");
    if (!takes_floats(m->op)) return step2(m, AN_MAP_INT_POW, x, operand(m, "y"));
    double exponent = an_arg_number(m->op, "y", NAN);
    if (exponent == 2) return step2(m, AN_MAP_MUL, x, x);
    if (exponent == 0.5) return step1(m, AN_MAP_SQRT, x);
    if (exponent == -0.5) return step2(m, AN_MAP_RSQRT, x, real(0));
    if (exponent == -1) return step2(m, AN_MAP_DIV, real(1), x);
    return exponent == 3 ? step1(m, AN_MAP_CUBE, x) : step2(m, AN_MAP_POW, x, operand(m, "y"));
}

static int quantized_axis(const an_op *op) {
    int axis = -1;
    (void)an_axis_of(op, "axis", 0, op->results->type.rank, &axis, NULL);
    return axis;
}

static an_map_source quantize(builder *m) {
    int axis = quantized_axis(m->op);
    an_dtype integers = m->op->results->type.dtype;
    an_map_source x = operand(m, "input"), zero = along(m, "zero_point", axis);
    x = narrowed(m, step2(m, AN_MAP_DIV, x, along(m, "scale", axis)), an_op_arg(m->op, "input")->type.dtype);
    x = step1(m, AN_MAP_ROUND, x);
    if (zero.from) x = step2(m, AN_MAP_ADD, x, step1(m, AN_MAP_TO_FLOAT, zero));
    return step1(m, AN_MAP_TO_INT,
                 step3(m, AN_MAP_CLIP, x, real(an_dtype_least(integers)), real(an_dtype_most(integers))));
}

static an_map_source dequantize(builder *m) {
    int axis = quantized_axis(m->op);
    an_map_source x = operand(m, "input"), zero = along(m, "zero_point", axis);
    x = step1(m, AN_MAP_TO_FLOAT, zero.from ? step2(m, AN_MAP_INT_SUB, x, zero) : x);
    return step2(m, AN_MAP_MUL, x, along(m, "scale", axis));
}

static an_map_source batch_norm(builder *m) {
    an_map_source x = operand(m, "x");
    x = step2(m, AN_MAP_SUB, x, along(m, "mean", 1));
    x = step2(m, AN_MAP_MUL, x, step2(m, AN_MAP_RSQRT, along(m, "variance", 1), setting(m, "epsilon", 1e-5)));
    an_map_source gamma = along(m, "gamma", 1), beta = along(m, "beta", 1);
    return step3(m, AN_MAP_MUL_ADD, x, gamma.from ? gamma : real(1), beta);
}

typedef struct {
    an_map_source (*build)(builder *m);
    /* For a `build` that serves several operations: the kernel for each kind of x, if the operation takes that kind. */
    an_map_op on_floats, on_integers;
} rule;

/* What a rule has where it names no kernel. */
static const an_map_op NO_KERNEL = AN_MAP_COPY;
_Static_assert(AN_MAP_COPY == 0, "a field that a rule leaves out must read as NO_KERNEL");

static const rule RULES[AN_OP_COUNT] = {
    [AN_OP_ABS] = {.build = plain, .on_floats = AN_MAP_ABS, .on_integers = AN_MAP_INT_ABS},
    [AN_OP_ADD] = {.build = plain, .on_floats = AN_MAP_ADD, .on_integers = AN_MAP_INT_ADD},
    [AN_OP_BATCH_NORM] = {.build = batch_norm},
    [AN_OP_CAST] = {.build = cast},
    [AN_OP_CEIL] = {.build = plain, .on_floats = AN_MAP_CEIL},
    [AN_OP_CLIP] = {.build = clip, .on_floats = AN_MAP_CLIP, .on_integers = AN_MAP_INT_CLIP},
    [AN_OP_COS] = {.build = plain, .on_floats = AN_MAP_COS},
    [AN_OP_DEQUANTIZE] = {.build = dequantize},
    [AN_OP_EQUAL] = {.build = plain, .on_floats = AN_MAP_EQUAL, .on_integers = AN_MAP_INT_EQUAL},
    [AN_OP_ERF] = {.build = plain, .on_floats = AN_MAP_ERF},
    [AN_OP_EXP] = {.build = plain, .on_floats = AN_MAP_EXP},
    [AN_OP_EXP2] = {.build = plain, .on_floats = AN_MAP_EXP2},
    [AN_OP_FLOOR] = {.build = plain, .on_floats = AN_MAP_FLOOR},
    [AN_OP_FLOOR_DIV] = {.build = plain, .on_floats = AN_MAP_FLOOR_DIV, .on_integers = AN_MAP_INT_FLOOR_DIV},
    [AN_OP_GELU] = {.build = gelu},
    [AN_OP_GREATER] = {.build = swapped, .on_floats = AN_MAP_LESS, .on_integers = AN_MAP_INT_LESS},
    [AN_OP_GREATER_EQUAL] = {.build = swapped, .on_floats = AN_MAP_LESS_EQUAL, .on_integers = AN_MAP_INT_LESS_EQUAL},
    [AN_OP_INVERSE] = {.build = inverse},
    [AN_OP_LEAKY_RELU] = {.build = leaky_relu},
    [AN_OP_LESS] = {.build = plain, .on_floats = AN_MAP_LESS, .on_integers = AN_MAP_INT_LESS},
    [AN_OP_LESS_EQUAL] = {.build = plain, .on_floats = AN_MAP_LESS_EQUAL, .on_integers = AN_MAP_INT_LESS_EQUAL},
    [AN_OP_LOG] = {.build = logarithm},
    [AN_OP_LOGICAL_AND] = {.build = plain, .on_integers = AN_MAP_INT_MIN},
    [AN_OP_LOGICAL_NOT] = {.build = plain, .on_integers = AN_MAP_INT_EQUAL}, /* an absent y is 0 */
    [AN_OP_LOGICAL_OR] = {.build = plain, .on_integers = AN_MAP_INT_MAX},
    [AN_OP_LOGICAL_XOR] = {.build = plain, .on_integers = AN_MAP_INT_NOT_EQUAL},
    [AN_OP_MAXIMUM] = {.build = plain, .on_floats = AN_MAP_MAX, .on_integers = AN_MAP_INT_MAX},
    [AN_OP_MINIMUM] = {.build = plain, .on_floats = AN_MAP_MIN, .on_integers = AN_MAP_INT_MIN},
    [AN_OP_MOD] = {.build = plain, .on_floats = AN_MAP_MOD, .on_integers = AN_MAP_INT_MOD},
    [AN_OP_MUL] = {.build = plain, .on_floats = AN_MAP_MUL, .on_integers = AN_MAP_INT_MUL},
    [AN_OP_NOT_EQUAL] = {.build = plain, .on_floats = AN_MAP_NOT_EQUAL, .on_integers = AN_MAP_INT_NOT_EQUAL},
    [AN_OP_POW] = {.build = power},
    [AN_OP_QUANTIZE] = {.build = quantize},
    [AN_OP_REAL_DIV] = {.build = plain, .on_floats = AN_MAP_DIV, .on_integers = AN_MAP_INT_DIV},
    [AN_OP_RELU] = {.build = plain, .on_floats = AN_MAP_RELU},
    [AN_OP_RELU6] = {.build = relu6},
    [AN_OP_ROUND] = {.build = plain, .on_floats = AN_MAP_ROUND},
    [AN_OP_RSQRT] = {.build = rsqrt},
    [AN_OP_SELECT] = {.build = select_either},
    [AN_OP_SIGMOID] = {.build = plain, .on_floats = AN_MAP_SIGMOID},
    [AN_OP_SIGMOID_HARD] = {.build = sigmoid_hard},
    [AN_OP_SIGN] = {.build = plain, .on_floats = AN_MAP_SIGN, .on_integers = AN_MAP_INT_SIGN},
    [AN_OP_SILU] = {.build = plain, .on_floats = AN_MAP_SILU},
    [AN_OP_SIN] = {.build = plain, .on_floats = AN_MAP_SIN},
    [AN_OP_SQRT] = {.build = plain, .on_floats = AN_MAP_SQRT},
    [AN_OP_SQUARE] = {.build = square, .on_floats = AN_MAP_MUL, .on_integers = AN_MAP_INT_MUL},
    [AN_OP_SUB] = {.build = plain, .on_floats = AN_MAP_SUB, .on_integers = AN_MAP_INT_SUB},
    [AN_OP_SWIGLU] = {.build = swiglu},
    [AN_OP_TANH] = {.build = plain, .on_floats = AN_MAP_TANH},
};

static an_map_op kernel_for(const an_op *op) {
    return takes_floats(op) ? RULES[op->kind].on_floats : RULES[op->kind].on_integers;
}

bool an_map_program_supports(const an_op *op, an_error *why_not) {
    const rule *r = &RULES[op->kind];
    bool needs_kernel = r->build == plain || r->on_floats != NO_KERNEL || r->on_integers != NO_KERNEL;
    if (r->build && (!needs_kernel || kernel_for(op) != NO_KERNEL)) return true;
    an_error_set(why_not, ANNEAL_UNSUPPORTED, "it has no kernel for it");
    return false;
}

void an_map_program_build(const an_cpu_context *ctx, const an_cpu_node *node, an_map_program *out) {
    builder state = {.ctx = ctx, .node = node, .program = out};
    out->step_count = 0;
    out->leaf_count = 0;
    for (size_t i = 0; i < node->fused_count; i++) {
        const an_op *op = node->fused[i];
        AN_ASSERT(an_map_program_supports(op, NULL));
        state.op = op;
        state.kernel = kernel_for(op);
        an_map_source result = RULES[op->kind].build(&state);
        /* quantize has clipped its result to the type's range already. */
        state.results[i] = op->kind == AN_OP_QUANTIZE ? result : narrowed(&state, result, op->results->type.dtype);
    }
}
