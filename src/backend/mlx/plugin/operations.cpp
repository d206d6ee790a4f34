/* operations.cpp: MIL's operations in MLX's. Graph::give rounds each result to its type and gives it its shape. */
#include "backend/mlx/plugin/graph.hpp"

namespace {

using Result = std::optional<array>;

struct Call {
    Graph &g;
    const an_op *op;
    an_error error{};

    array operator[](const char *name) const { return g.wide(op, name); }
    bool has(const char *name) const { return an_op_arg(op, name); }
    const an_type &out() const { return op->results->type; }
    bool floats() const { return an_dtype_is_float(out().dtype); }
    bool flag(const char *name) const { return an_arg_number(op, name, 0) != 0; }
    /* A default has the precision of the result. */
    array setting(const char *name, float usual) const {
        return has(name) ? (*this)[name] : mx::astype(array(usual, dtype_of(out().dtype)), mx::float32);
    }

    int axis(int usual, int rank) {
        int found;
        must(an_axis_of(op, "axis", usual, rank, &found, &error), error);
        return found;
    }

    std::vector<int> axes(int rank) {
        bool chosen[AN_MAX_RANK];
        must(an_axes_of(op, rank, chosen, &error), error);
        std::vector<int> list;
        for (int i = 0; i < rank; i++)
            if (chosen[i]) list.push_back(i);
        return list;
    }

    /* A vector that runs along one axis of the result. */
    array along(const char *name, int position) const {
        array x = (*this)[name];
        mx::Shape shape(x.ndim() ? out().rank - position : 0, 1);
        if (x.ndim()) shape[0] = -1;
        return mx::reshape(x, shape);
    }
};

array gelu(const array &x, char mode) {
    if (mode == 'S') return x * mx::sigmoid(1.702F * x);
    if (mode == 'T') return x * mx::sigmoid(1.59576912F * (x + 0.044715F * x * x * x));
    return 0.5F * x * (1.0F + mx::erf(x * 0.707106781F));
}

Result unary(Call &c, const array &x) {
    switch (c.op->kind) {
    case AN_OP_ABS: return mx::abs(x);
    case AN_OP_CEIL: return mx::ceil(x);
    case AN_OP_CLIP: return mx::clip(x, c["alpha"], c["beta"]);
    case AN_OP_COS: return mx::cos(x);
    case AN_OP_ERF: return mx::erf(x);
    case AN_OP_EXP: return mx::exp(x);
    case AN_OP_EXP2: return mx::power(array(2.0F), x);
    case AN_OP_FLOOR: return mx::floor(x);
    case AN_OP_GELU: return gelu(x, an_arg_string(c.op, "mode", "EXACT")[0]);
    case AN_OP_INVERSE: return mx::reciprocal(x + c.setting("epsilon", 1e-4F));
    case AN_OP_LEAKY_RELU: return mx::where(x < 0.0F, x * c.setting("alpha", 0.01F), x);
    case AN_OP_LOG: return mx::log(x + c.setting("epsilon", 1e-45F));
    case AN_OP_LOGICAL_NOT: return mx::logical_not(x);
    case AN_OP_RELU: return mx::maximum(x, array(0.0F));
    case AN_OP_RELU6: return mx::clip(x, array(0.0F), array(6.0F));
    case AN_OP_ROUND: return mx::round(x);
    case AN_OP_RSQRT: return mx::reciprocal(mx::sqrt(x + c.setting("epsilon", 1e-12F)));
    case AN_OP_SIGMOID: return mx::sigmoid(x);
    case AN_OP_SIGMOID_HARD:
        return mx::clip(x * c.setting("alpha", 0.2F) + c.setting("beta", 0.5F), array(0.0F), array(1.0F));
    case AN_OP_SIGN: return mx::sign(x);
    case AN_OP_SILU: return x * mx::sigmoid(x);
    case AN_OP_SIN: return mx::sin(x);
    case AN_OP_SQRT: return mx::sqrt(x);
    case AN_OP_SQUARE: return x * x;
    case AN_OP_TANH: return mx::tanh(x);
    case AN_OP_CAST: return an_dtype_is_integer(c.out().dtype) ? mx::astype(x, mx::int32) : x;
    default: return {};
    }
}

/* The processor would trap on a divisor of 0, which gives 0 as it does on the CPU backend. */
array divide_integers(an_op_kind kind, const array &x, const array &y) {
    array wide = mx::astype(x, mx::int64), safe = mx::astype(mx::where(y == 0, array(1), y), mx::int64),
          rest = mx::remainder(wide, safe);
    array floored = mx::floor_divide(wide - rest, safe), inexact = mx::logical_and(rest != 0, floored < 0);
    return mx::where(y == 0, array(0, mx::int64),
                     kind == AN_OP_MOD         ? rest
                     : kind == AN_OP_FLOOR_DIV ? floored
                                               : floored + inexact);
}

Result binary(Call &c, const array &x, const array &y) {
    switch (c.op->kind) {
    case AN_OP_ADD: return x + y;
    case AN_OP_SUB: return x - y;
    case AN_OP_MUL: return x * y;
    case AN_OP_REAL_DIV: return c.floats() ? x / y : divide_integers(c.op->kind, x, y);
    case AN_OP_FLOOR_DIV: return c.floats() ? mx::floor(x / y) : divide_integers(c.op->kind, x, y);
    case AN_OP_MOD: return c.floats() ? mx::remainder(x, y) : divide_integers(c.op->kind, x, y);
    case AN_OP_POW: return mx::power(x, y);
    case AN_OP_MAXIMUM:
    case AN_OP_LOGICAL_OR: return mx::maximum(x, y);
    case AN_OP_MINIMUM:
    case AN_OP_LOGICAL_AND: return mx::minimum(x, y);
    case AN_OP_EQUAL: return x == y;
    case AN_OP_NOT_EQUAL:
    case AN_OP_LOGICAL_XOR: return x != y;
    case AN_OP_GREATER: return x > y;
    case AN_OP_GREATER_EQUAL: return x >= y;
    case AN_OP_LESS: return x < y;
    case AN_OP_LESS_EQUAL: return x <= y;
    default: return {};
    }
}

array sliced(array x, const an_slice &slice) {
    for (int i = 0; i < (int)x.ndim(); i++) x = stepped(x, i, slice.start[i], slice.step[i], slice.count[i]);
    return x;
}

array slice(Call &c, const array &x) {
    an_slice slice;
    must(an_slice_of(c.op, &slice, &c.error), c.error);
    if (c.op->kind != AN_OP_SLICE_UPDATE) return sliced(x, slice);
    array update = mx::flatten(c.g.arg(c.op, "update"));
    if (!update.size()) return x;
    return mx::put_along_axis(mx::flatten(x),
                              mx::flatten(sliced(mx::reshape(mx::arange((int)x.size()), x.shape()), slice)), update, 0);
}

array pad(Call &c, array x) {
    int64_t before[AN_MAX_RANK], after[AN_MAX_RANK];
    must(an_padding_of(c.op, before, after, &c.error), c.error);
    std::string mode = an_arg_string(c.op, "mode", "constant");
    for (int i = 0; i < (int)x.ndim(); i++) {
        if (!before[i] && !after[i]) continue;
        array at = mx::arange(-(int)before[i], x.shape(i) + (int)after[i]), last(x.shape(i) - 1);
        if (mode == "constant")
            x = mx::pad(x, {i}, {(int)before[i]}, {(int)after[i]},
                        c.has("constant_val") ? c.g.arg(c.op, "constant_val") : array(0, x.dtype()));
        else
            x = mx::take(x, mode == "reflect" ? last - mx::abs(last - mx::abs(at)) : mx::clip(at, array(0), last), i);
    }
    return x;
}

array gather(Call &c, const array &x) {
    int axis = c.axis(0, (int)x.ndim()), size = x.shape(axis), batch = (int)an_arg_number(c.op, "batch_dims", 0);
    array indices = c["indices"];
    for (int index : {mx::min(indices).item<int>(), mx::max(indices).item<int>()})
        if (index >= size || index < (c.flag("validate_indices") ? 0 : -size))
            fail(ANNEAL_INVALID, std::string(an_op_name(c.op)) + ": the index " + std::to_string(index) +
                                     " is outside an axis of " + std::to_string(size));
    indices = mx::where(indices < 0, indices + size, indices);
    if (c.op->kind == AN_OP_GATHER_ALONG_AXIS) return mx::take_along_axis(x, indices, axis);
    if (!batch) return mx::take(x, indices, axis);
    int batches = 1, outer = 1;
    for (int i = 0; i < axis; i++) (i < batch ? batches : outer) *= x.shape(i);
    return mx::take_along_axis(mx::reshape(x, {batches, outer, size, -1}), mx::reshape(indices, {batches, 1, -1, 1}),
                               2);
}

Result rearrange(Call &c, const array &x) {
    int perm[AN_MAX_RANK], rank = (int)x.ndim();
    std::vector<int> times;
    switch (c.op->kind) {
    case AN_OP_IDENTITY:
    case AN_OP_RESHAPE:
    case AN_OP_SQUEEZE:
    case AN_OP_EXPAND_DIMS: return x;
    case AN_OP_TRANSPOSE:
        must(an_perm_of(c.op, perm, &c.error), c.error);
        return mx::transpose(x, std::vector<int>(perm, perm + rank));
    case AN_OP_SLICE_BY_INDEX:
    case AN_OP_SLICE_BY_SIZE:
    case AN_OP_SLICE_UPDATE: return slice(c, x);
    case AN_OP_PAD: return pad(c, x);
    case AN_OP_TILE:
        for (int i = 0; i < rank; i++) times.push_back((int)c.out().dims[i] / x.shape(i));
        return mx::tile(x, times);
    case AN_OP_GATHER:
    case AN_OP_GATHER_ALONG_AXIS: return gather(c, x);
    case AN_OP_SHAPE: return array(x.shape().begin(), {rank}, mx::int32);
    default: return {};
    }
}

array standardise(Call &c, const array &x, const std::vector<int> &axes) {
    array centred = x - mx::mean(x, axes, true);
    return centred / mx::sqrt(mx::mean(centred * centred, axes, true) + (float)an_arg_number(c.op, "epsilon", 1e-5));
}

array normalise(Call &c, const array &x) {
    int rank = (int)x.ndim();
    bool layer = c.op->kind == AN_OP_LAYER_NORM;
    std::vector<int> axes = layer ? c.axes(rank) : std::vector<int>{};
    for (int i = 2; !layer && i < rank; i++) axes.push_back(i);
    mx::Shape shape(rank, 1);
    for (int i : layer ? axes : std::vector<int>{1}) shape[i] = x.shape(i);
    array y = c.has("mean") ? (x - c.along("mean", 1)) / mx::sqrt(c.along("variance", 1) + c.setting("epsilon", 1e-5F))
                            : standardise(c, x, axes);
    if (c.has("gamma")) y = y * mx::reshape(c["gamma"], shape);
    return c.has("beta") ? y + mx::reshape(c["beta"], shape) : y;
}

Result along_axes(Call &c, const array &x) {
    int rank = (int)x.ndim();
    switch (c.op->kind) {
    case AN_OP_REDUCE_SUM: return mx::sum(x, c.axes(rank));
    case AN_OP_REDUCE_MEAN: return mx::mean(x, c.axes(rank));
    case AN_OP_REDUCE_MAX: return mx::max(x, c.axes(rank));
    case AN_OP_REDUCE_MIN: return mx::min(x, c.axes(rank));
    case AN_OP_REDUCE_L2_NORM: return mx::sqrt(mx::sum(x * x, c.axes(rank)));
    case AN_OP_REDUCE_ARGMAX: return mx::argmax(x, c.axis(-1, rank));
    case AN_OP_REDUCE_ARGMIN: return mx::argmin(x, c.axis(-1, rank));
    case AN_OP_CUMSUM: return mx::cumsum(x, c.axis(0, rank), c.flag("reverse"), !c.flag("exclusive"));
    case AN_OP_SOFTMAX: return mx::softmax(x, c.axis(-1, rank), true);
    case AN_OP_LAYER_NORM:
    case AN_OP_BATCH_NORM:
    case AN_OP_INSTANCE_NORM: return normalise(c, x);
    case AN_OP_L2_NORM:
        return x / mx::sqrt(mx::sum(x * x, {-3, -2, -1}, true) + (float)an_arg_number(c.op, "epsilon", 1e-6));
    default: return {};
    }
}

/* MLX multiplies only floats. */
array product(const array &x, const array &y) {
    if (x.dtype() != mx::int32) return mx::matmul(x, y);
    array left = x.ndim() == 1 ? mx::expand_dims(x, 0) : x, right = y.ndim() == 1 ? mx::expand_dims(y, 1) : y;
    return mx::sum(mx::expand_dims(left, -1) * mx::expand_dims(right, -3), -2);
}

array turned(const array &x, bool turn) { return turn && x.ndim() > 1 ? mx::swapaxes(x, -1, -2) : x; }

array join(Call &c) {
    std::vector<array> parts;
    for (const an_arg *arg = c.op->args; arg < c.op->args + c.op->arg_count; arg++)
        if (strcmp(arg->name, "values") == 0) parts.push_back(c.g[arg->value]);
    int axis = c.axis(0, c.out().rank);
    if ((int)parts[0].ndim() < c.out().rank) return mx::stack(parts, axis);
    return c.flag("interleave") ? mx::stack(parts, axis + 1) : mx::concatenate(parts, axis);
}

array quantization(Call &c) {
    int axis = c.has("axis") ? c.axis(0, c.out().rank) : 0;
    array zero = c.has("zero_point") ? c.along("zero_point", axis) : array(0), scale = c.along("scale", axis);
    if (c.op->kind == AN_OP_DEQUANTIZE) return (c["input"] - zero) * scale;
    array steps = mx::astype(mx::astype(c["input"] / scale, c.g.arg(c.op, "input").dtype()), mx::float32);
    return mx::clip(mx::round(steps) + zero, array((float)an_dtype_least(c.out().dtype)),
                    array((float)an_dtype_most(c.out().dtype)));
}

Result other(Call &c) {
    switch (c.op->kind) {
    case AN_OP_SELECT: return mx::where(c["cond"], c["a"], c["b"]);
    case AN_OP_SWIGLU: return mx::astype(c["gate"] * mx::sigmoid(c["gate"]), dtype_of(c.out().dtype)) * c["up"];
    case AN_OP_CONCAT:
    case AN_OP_STACK: return join(c);
    case AN_OP_FILL:
    case AN_OP_FILL_LIKE: return mx::full(shape_of(c.out()), c.has("value") ? c["value"] : array(0));
    case AN_OP_RANGE_1D: return c["start"] + mx::arange((int)c.out().dims[0]) * c["step"];
    case AN_OP_QUANTIZE:
    case AN_OP_DEQUANTIZE: return quantization(c);
    case AN_OP_LINEAR: return product(c["x"], turned(c["weight"], true)) + (c.has("bias") ? c["bias"] : array(0));
    case AN_OP_MATMUL: return product(turned(c["x"], c.flag("transpose_x")), turned(c["y"], c.flag("transpose_y")));
    case AN_OP_CONV:
    case AN_OP_CONV_TRANSPOSE: return convolve(c.g, c.op);
    case AN_OP_MAX_POOL:
    case AN_OP_AVG_POOL: return pool(c.g, c.op);
    case AN_OP_UPSAMPLE_BILINEAR:
    case AN_OP_UPSAMPLE_NEAREST_NEIGHBOR: return upsample(c.g, c.op);
    default: return {};
    }
}

void split(Call &c) {
    array x = c.g.arg(c.op, "x");
    int axis = c.axis(0, (int)x.ndim());
    for (size_t i = 0, start = 0; i < c.op->result_count; start += c.op->results[i++].type.dims[axis])
        c.g.give(c.op, stepped(x, axis, (int64_t)start, 1, c.op->results[i].type.dims[axis]), i);
}

void topk(Call &c) {
    array x = c["x"];
    int axis = c.axis(-1, (int)x.ndim());
    array order = stepped(mx::argsort(c.flag("ascending") ? x : -x, axis), axis, 0, 1, c.out().dims[axis]);
    c.g.give(c.op, mx::take_along_axis(x, order, axis));
    if (c.op->result_count > 1) c.g.give(c.op, order, 1);
}

} // namespace

bool has_operation(const an_op *op) {
    for (size_t i = 0; op->kind == AN_OP_LSTM && i < op->arg_count; i++)
        if (an_is_among(an_arg_string(op, op->args[i].name, "-"), "scaled_tanh sigmoid_hard")) return false;
    return op->kind != AN_OP_OTHER && (op->kind == AN_OP_SWIGLU || !an_op_is(op->kind, AN_COMPOSITE));
}

void compute(Graph &graph, const an_op *op) {
    Call c{graph, op};
    if (op->kind == AN_OP_SPLIT) return split(c);
    if (op->kind == AN_OP_TOPK) return topk(c);
    if (op->kind == AN_OP_LSTM) return recur(graph, op);
    Result y = other(c);
    if (!y) y = rearrange(c, graph.arg(op, "x"));
    if (!y) y = c.has("y") ? binary(c, c["x"], c["y"]) : unary(c, c["x"]);
    if (!y) y = along_axes(c, c["x"]);
    graph.give(op, y.value());
}
