/* operations.cpp: find() has a case for each operation, and both the claims and the running come from it. */
#include "backend/mlx/plugin/operations.hpp"

#include <mlx/fast.h>

#include "backend/mlx/plugin/attention.hpp"
#include "backend/mlx/plugin/lstm.hpp"
#include "backend/mlx/plugin/moves.hpp"
#include "backend/mlx/plugin/products.hpp"
#include "backend/mlx/plugin/windows.hpp"

extern "C" {
#include "base/assert.h"
#include "ir/rows.h"
#include "ir/to_matmul.h"
}

namespace {

/* ---- Elementwise ---- */

array gelu(Call &c) {
    array x = c["x"];
    std::string mode = an_arg_string(c.op, "mode", "EXACT");
    if (mode == "SIGMOID_APPROXIMATION") return x * mx::sigmoid(1.702F * x);
    if (mode == "TANH_APPROXIMATION") return x * mx::sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
    return 0.5F * x * (1.0F + mx::erf(x * 0.707106781F));
}

array silu(const array &x) { return x * mx::sigmoid(x); }

array leaky_relu(Call &c) {
    array x = c["x"];
    return mx::where(x < 0.0F, x * c.setting("alpha", 0.01F), x);
}

array sigmoid_hard(Call &c) {
    return mx::clip(c["x"] * c.setting("alpha", 0.2F) + c.setting("beta", 0.5F), array(0.0F), array(1.0F));
}

/* The processor would trap on a divisor of 0, which gives 0 as it does on the CPU backend. */
array divide_integers(Call &c) {
    array y = c["y"];
    array dividend = mx::astype(c["x"], mx::int64);
    array divisor = mx::astype(mx::where(y == 0, array(1), y), mx::int64);
    array rest = mx::remainder(dividend, divisor);
    array result = c.op->kind == AN_OP_MOD ? rest : mx::floor_divide(dividend - rest, divisor);
    if (c.op->kind == AN_OP_REAL_DIV) result = result + mx::logical_and(rest != 0, result < 0); /* toward zero */
    return mx::where(y == 0, array(0, mx::int64), result);
}

bool gives_floats(const Call &c) { return an_dtype_is_float(c.out().dtype); }

/* ---- Along axes ---- */

array scale_and_shift(Call &c, array y, const mx::Shape &shape) {
    if (c.has("gamma")) y = y * mx::reshape(c["gamma"], shape);
    return c.has("beta") ? y + mx::reshape(c["beta"], shape) : y;
}

/* The shape of a gamma or a beta that runs along these axes of x. */
mx::Shape shape_along(Call &c, const std::vector<int> &axes) {
    mx::Shape shape(c.rank(), 1);
    for (int axis : axes) shape[axis] = (int)c.out().dims[axis];
    return shape;
}

array standardise(Call &c, const std::vector<int> &axes) {
    array x = c["x"];
    array centred = x - mx::mean(x, axes, true);
    return centred / mx::sqrt(mx::mean(mx::square(centred), axes, true) + c.number("epsilon", 1e-5));
}

array layer_norm(Call &c) { return scale_and_shift(c, standardise(c, c.axes()), shape_along(c, c.axes())); }

array instance_norm(Call &c) {
    std::vector<int> spatial;
    for (int axis = 2; axis < c.rank(); axis++) spatial.push_back(axis);
    return scale_and_shift(c, standardise(c, spatial), shape_along(c, {1}));
}

array batch_norm(Call &c) {
    array deviation = mx::sqrt(c.along("variance", 1) + c.setting("epsilon", 1e-5F));
    return scale_and_shift(c, (c["x"] - c.along("mean", 1)) / deviation, shape_along(c, {1}));
}

array l2_norm(Call &c) {
    array x = c["x"];
    return x / mx::sqrt(mx::sum(mx::square(x), {-3, -2, -1}, true) + c.number("epsilon", 1e-6));
}

std::vector<array> topk(Call &c) {
    array x = c["x"];
    int axis = c.axis(-1);
    array order = range_of(mx::argsort(c.flag("ascending") ? x : -x, axis), axis, 0, c.out().dims[axis]);
    return {mx::take_along_axis(x, order, axis), order};
}

/* ---- Quantisation and state ---- */

/* The scale or the zero point, along its axis. */
array quantization_setting(Call &c, const char *name) {
    return c.has(name) ? c.along(name, c.has("axis") ? c.axis(0, c.out().rank) : 0) : array(0);
}

array quantize(Call &c) {
    array steps = mx::astype(c["input"] / quantization_setting(c, "scale"), c.stored("input").dtype());
    array codes = mx::round(mx::astype(steps, mx::float32)) + quantization_setting(c, "zero_point");
    return mx::clip(codes, array((float)an_dtype_least(c.out().dtype)), array((float)an_dtype_most(c.out().dtype)));
}

array dequantize(Call &c) {
    return (c["input"] - quantization_setting(c, "zero_point")) * quantization_setting(c, "scale");
}

std::vector<array> write_state(Call &c) {
    c.states->at(an_op_arg(c.op, "input")) = c.stored("data");
    return {};
}

/* ---- Composites ---- */

/* MLX takes the reciprocals of the frequencies. Those of a constant are found here, which spares the device a call. */
array rope_periods(Call &c) {
    array frequencies = c.stored("frequencies");
    if (!an_value_is_constant(an_op_arg(c.op, "frequencies"))) return mx::reciprocal(frequencies);
    std::vector<float> periods(frequencies.size());
    for (size_t i = 0; i < periods.size(); i++) periods[i] = 1 / frequencies.data<float>()[i];
    return array(periods.begin(), frequencies.shape());
}

/* Each token goes as a sequence of length 1, since MLX takes a position for each sequence. */
array rope(Call &c) {
    array x = mx::expand_dims(c["x"], 2);
    array periods = rope_periods(c);
    array y = mx::fast::rope(x, 2 * periods.shape(0), false, std::nullopt, 1, c["positions"], periods);
    float scale = c.number("scale", 1);
    return scale == 1 ? y : y * scale;
}

array attention(Call &c) { return c.attention->run(c.op, c.stored("query"), c.stored("key"), c.stored("value")); }

bool is_input(const an_value *value, const char *name) { return !value->op && strcmp(value->name, name) == 0; }

/* The spans say where each token stands, so the operation must ask for those same positions. */
const char *attention_problem(const an_op *op) {
    return is_input(an_op_arg(op, "positions"), "positions") ? nullptr : "its positions must be the step's own";
}

/* ---- The table ---- */

/* At most one of the first four is set. An operation with none of them is not supported. */
struct Operation {
    array (*run)(Call &c);
    std::vector<array> (*run_many)(Call &c); /* for any other number of results than one */
    an_value *(*lower)(an_builder *builder, const an_op *op);
    bool constant; /* the graph reads it when it loads */

    std::optional<Mode> only_in;
    const char *(*problem)(const an_op *op); /* why this use of it cannot be run, or NULL */
};

/* An operation whose result is one expression of the Call `c`. */
#define GIVES(expression) (Operation{.run = [](Call &c) -> array { return expression; }})

an_value *lower_dot_attention(an_builder *builder, const an_op *op) {
    return an_dot_attention_to_matmul(builder, op, AN_FP32);
}

Operation find(an_op_kind kind) {
    switch (kind) {
    case AN_OP_CONST:
    case AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE:
    case AN_OP_CONSTEXPR_BLOCKWISE_SHIFT_SCALE:
    case AN_OP_CONSTEXPR_CAST:
    case AN_OP_CONSTEXPR_LUT_TO_DENSE:
    case AN_OP_CONSTEXPR_LUT_TO_SPARSE:
    case AN_OP_CONSTEXPR_SPARSE_BLOCKWISE_SHIFT_SCALE:
    case AN_OP_CONSTEXPR_SPARSE_TO_DENSE: return {.constant = true};

    case AN_OP_ABS: return GIVES(mx::abs(c["x"]));
    case AN_OP_CAST: return GIVES(an_dtype_is_integer(c.out().dtype) ? mx::astype(c["x"], mx::int32) : c["x"]);
    case AN_OP_CEIL: return GIVES(mx::ceil(c["x"]));
    case AN_OP_CLIP: return GIVES(mx::clip(c["x"], c["alpha"], c["beta"]));
    case AN_OP_COS: return GIVES(mx::cos(c["x"]));
    case AN_OP_ERF: return GIVES(mx::erf(c["x"]));
    case AN_OP_EXP: return GIVES(mx::exp(c["x"]));
    case AN_OP_EXP2: return GIVES(mx::power(array(2.0F), c["x"]));
    case AN_OP_FLOOR: return GIVES(mx::floor(c["x"]));
    case AN_OP_GELU: return {.run = gelu};
    case AN_OP_INVERSE: return GIVES(mx::reciprocal(c["x"] + c.setting("epsilon", 1e-4F)));
    case AN_OP_LEAKY_RELU: return {.run = leaky_relu};
    case AN_OP_LOG: return GIVES(mx::log(c["x"] + c.setting("epsilon", 1e-45F)));
    case AN_OP_LOGICAL_NOT: return GIVES(mx::logical_not(c["x"]));
    case AN_OP_RELU: return GIVES(mx::maximum(c["x"], array(0.0F)));
    case AN_OP_RELU6: return GIVES(mx::clip(c["x"], array(0.0F), array(6.0F)));
    case AN_OP_ROUND: return GIVES(mx::round(c["x"]));
    case AN_OP_RSQRT: return GIVES(mx::reciprocal(mx::sqrt(c["x"] + c.setting("epsilon", 1e-12F))));
    case AN_OP_SIGMOID: return GIVES(mx::sigmoid(c["x"]));
    case AN_OP_SIGMOID_HARD: return {.run = sigmoid_hard};
    case AN_OP_SIGN: return GIVES(mx::sign(c["x"]));
    case AN_OP_SILU: return GIVES(silu(c["x"]));
    case AN_OP_SIN: return GIVES(mx::sin(c["x"]));
    case AN_OP_SQRT: return GIVES(mx::sqrt(c["x"]));
    case AN_OP_SQUARE: return GIVES(mx::square(c["x"]));
    case AN_OP_TANH: return GIVES(mx::tanh(c["x"]));

    case AN_OP_ADD: return GIVES(c["x"] + c["y"]);
    case AN_OP_SUB: return GIVES(c["x"] - c["y"]);
    case AN_OP_MUL: return GIVES(c["x"] * c["y"]);
    case AN_OP_REAL_DIV: return GIVES(gives_floats(c) ? c["x"] / c["y"] : divide_integers(c));
    case AN_OP_FLOOR_DIV: return GIVES(gives_floats(c) ? mx::floor(c["x"] / c["y"]) : divide_integers(c));
    case AN_OP_MOD: return GIVES(gives_floats(c) ? mx::remainder(c["x"], c["y"]) : divide_integers(c));
    case AN_OP_POW: return GIVES(mx::power(c["x"], c["y"]));
    case AN_OP_MAXIMUM:
    case AN_OP_LOGICAL_OR: return GIVES(mx::maximum(c["x"], c["y"]));
    case AN_OP_MINIMUM:
    case AN_OP_LOGICAL_AND: return GIVES(mx::minimum(c["x"], c["y"]));
    case AN_OP_EQUAL: return GIVES(c["x"] == c["y"]);
    case AN_OP_NOT_EQUAL:
    case AN_OP_LOGICAL_XOR: return GIVES(c["x"] != c["y"]);
    case AN_OP_GREATER: return GIVES(c["x"] > c["y"]);
    case AN_OP_GREATER_EQUAL: return GIVES(c["x"] >= c["y"]);
    case AN_OP_LESS: return GIVES(c["x"] < c["y"]);
    case AN_OP_LESS_EQUAL: return GIVES(c["x"] <= c["y"]);
    case AN_OP_SELECT: return GIVES(mx::where(c["cond"], c["a"], c["b"]));

    case AN_OP_IDENTITY:
    case AN_OP_RESHAPE:
    case AN_OP_SQUEEZE:
    case AN_OP_EXPAND_DIMS: return GIVES(c.stored("x")); /* the graph gives every result its shape */
    case AN_OP_TRANSPOSE: return {.run = transpose};
    case AN_OP_SLICE_BY_INDEX:
    case AN_OP_SLICE_BY_SIZE: return {.run = slice};
    case AN_OP_CONCAT:
    case AN_OP_STACK: return {.run = join};
    case AN_OP_SPLIT: return {.run_many = split};
    case AN_OP_PAD: return {.run = pad};
    case AN_OP_TILE: return {.run = tile};
    case AN_OP_SLICE_UPDATE: return {.run = slice_update};
    case AN_OP_GATHER: return {.run = gather};
    case AN_OP_GATHER_ALONG_AXIS: return {.run = gather_along_axis};
    case AN_OP_SHAPE: return GIVES(array(an_op_arg(c.op, "x")->type.dims, {c.rank()}, mx::int32));
    case AN_OP_FILL:
    case AN_OP_FILL_LIKE: return GIVES(mx::full(shape_of(c.out()), c.has("value") ? c["value"] : array(0)));
    case AN_OP_RANGE_1D: return GIVES(c["start"] + mx::arange((int)c.out().dims[0]) * c["step"]);

    case AN_OP_REDUCE_SUM: return GIVES(mx::sum(c["x"], c.axes()));
    case AN_OP_REDUCE_MEAN: return GIVES(mx::mean(c["x"], c.axes()));
    case AN_OP_REDUCE_MAX: return GIVES(mx::max(c["x"], c.axes()));
    case AN_OP_REDUCE_MIN: return GIVES(mx::min(c["x"], c.axes()));
    case AN_OP_REDUCE_L2_NORM: return GIVES(mx::sqrt(mx::sum(mx::square(c["x"]), c.axes())));
    case AN_OP_REDUCE_ARGMAX: return GIVES(mx::argmax(c["x"], c.axis(-1)));
    case AN_OP_REDUCE_ARGMIN: return GIVES(mx::argmin(c["x"], c.axis(-1)));
    case AN_OP_CUMSUM: return GIVES(mx::cumsum(c["x"], c.axis(0), c.flag("reverse"), !c.flag("exclusive")));
    case AN_OP_TOPK: return {.run_many = topk};
    case AN_OP_SOFTMAX: return GIVES(mx::softmax(c["x"], c.axis(-1), true));
    case AN_OP_LAYER_NORM: return {.run = layer_norm};
    case AN_OP_BATCH_NORM: return {.run = batch_norm};
    case AN_OP_INSTANCE_NORM: return {.run = instance_norm};
    case AN_OP_L2_NORM: return {.run = l2_norm};

    case AN_OP_LINEAR: return {.run = linear};
    case AN_OP_MATMUL: return {.run = matmul};
    case AN_OP_EINSUM: return {.lower = an_einsum_to_matmul};
    case AN_OP_SCALED_DOT_PRODUCT_ATTENTION: return {.lower = lower_dot_attention};
    case AN_OP_CONV:
    case AN_OP_CONV_TRANSPOSE: return {.run = convolve};
    case AN_OP_LSTM: return {.run_many = lstm, .problem = lstm_problem};
    case AN_OP_MAX_POOL:
    case AN_OP_AVG_POOL: return {.run = pool};
    case AN_OP_UPSAMPLE_BILINEAR:
    case AN_OP_UPSAMPLE_NEAREST_NEIGHBOR: return {.run = upsample};

    case AN_OP_QUANTIZE: return {.run = quantize};
    case AN_OP_DEQUANTIZE: return {.run = dequantize};
    case AN_OP_READ_STATE:
        return {.run = [](Call &c) { return c.states->at(an_op_arg(c.op, "input")); }, .only_in = Mode::program};
    case AN_OP_WRITE_STATE: return {.run_many = write_state, .only_in = Mode::program};

    case AN_OP_ATTENTION: return {.run = attention, .only_in = Mode::step, .problem = attention_problem};
    case AN_OP_RMS_NORM: return GIVES(mx::fast::rms_norm(c["x"], c["gamma"], c.number("epsilon", 0)));
    case AN_OP_ROPE: return {.run = rope};
    case AN_OP_SCALE_BIAS: return {.run = quantized_matrix, .problem = quantized_matrix_problem};
    case AN_OP_SWIGLU: return GIVES(mx::astype(silu(c["gate"]), dtype_of(c.out().dtype)) * c["up"]);

    case AN_OP_OTHER:
    case AN_OP_COUNT: break;
    }
    return {};
}

bool gathers_output_rows(const an_op *op) {
    if (op->kind != AN_OP_GATHER || !is_input(an_op_arg(op, "indices"), "rows")) return false;
    const an_value *x = an_op_arg(op, "x");
    return an_type_has_rows(&x->type) && !is_input(x, "rows") && an_arg_number(op, "axis", 0) == 0 &&
           an_arg_number(op, "batch_dims", 0) == 0;
}

/* A step has tokens of several sequences, and perhaps only a part of each. Empty if the operation suits that. */
std::string problem_in_a_step(const an_op *op) {
    if (an_op_is(op->kind, AN_CONSTEXPR) || gathers_output_rows(op)) return "";
    for (size_t i = 0; i < op->arg_count; i++) {
        const an_value *operand = op->args[i].value;
        if (operand->type.state && !is_kept_in_steps(operand->type)) return state_problem(operand->type);
        if (is_input(operand, "rows")) return "the input rows serves only to gather rows of tokens";
    }
    if (op->kind == AN_OP_ATTENTION) return ""; /* it takes the spans one by one */
    an_error why_not;
    return an_op_acts_on_rows(op, &why_not) ? "" : why_not.message;
}

/* Empty if nothing is in the way. */
std::string problem_with(const an_op *op, Mode mode) {
    Operation operation = find(op->kind);
    if (operation.constant) return "";
    if (!operation.run && !operation.run_many && !operation.lower) return "it has no kernel for it";
    std::string in_a_step = mode == Mode::step ? problem_in_a_step(op) : "";
    if (!in_a_step.empty()) return in_a_step;
    if (operation.only_in && operation.only_in != mode)
        return mode == Mode::step ? "it runs that only in a program" : "it runs that only in a language model";
    const char *problem = operation.problem ? operation.problem(op) : nullptr;
    return problem ? problem : "";
}

} // namespace

bool supports_operation(const an_op *op, Mode mode, an_error *why_not) {
    try {
        std::string problem = problem_with(op, mode);
        if (problem.empty()) return true;
        an_error_set(why_not, ANNEAL_UNSUPPORTED, "%s", problem.c_str());
    } catch (const std::bad_alloc &) {
        (void)an_no_memory(why_not);
    }
    return false;
}

bool lower_operation(an_builder *builder, an_op *op, void *) {
    Operation operation = find(op->kind);
    if (!operation.lower) return false;
    an_define(builder, op->results, operation.lower(builder, op));
    return true;
}

void compute(Call &c) {
    Operation operation = find(c.op->kind);
    AN_ASSERT(operation.run || operation.run_many);
    if (operation.run) {
        c.graph.give(c.op, operation.run(c));
        return;
    }
    std::vector<array> results = operation.run_many(c);
    for (size_t i = 0; i < c.op->result_count; i++) c.graph.give(c.op, results[i], i);
}
