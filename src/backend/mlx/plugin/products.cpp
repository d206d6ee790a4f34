#include "backend/mlx/plugin/products.hpp"

namespace {

struct Quantized {
    array codes, scales, biases;
    int group, bits;
};

int group_of(const an_op *op) {
    return (int)(an_op_arg(op, "data")->type.dims[1] / an_op_arg(op, "scale")->type.dims[1]);
}

int bits_of(const an_op *op) { return (int)an_dtype_bits(an_op_arg(op, "data")->type.dtype); }

Quantized parts_of(const Graph &graph, const an_op *op) {
    return {.codes = mx::view(graph.arg(op, "data"), mx::uint32),
            .scales = graph.arg(op, "scale"),
            .biases = graph.arg(op, "bias"),
            .group = group_of(op),
            .bits = bits_of(op)};
}

/* MLX multiplies only floats. */
array product(const array &x, const array &y) {
    if (x.dtype() != mx::int32) return mx::matmul(x, y);
    array left = x.ndim() == 1 ? mx::expand_dims(x, 0) : x;
    array right = y.ndim() == 1 ? mx::expand_dims(y, 1) : y;
    return mx::sum(mx::expand_dims(left, -1) * mx::expand_dims(right, -3), -2);
}

array transposed_if(bool transpose, const array &x) { return transpose && x.ndim() > 1 ? mx::swapaxes(x, -1, -2) : x; }

array times_weight(Call &c) {
    const an_value *weight = an_op_arg(c.op, "weight");
    bool narrow = c.precision == Precision::half && an_dtype_is_float(weight->type.dtype);
    array x = narrow ? mx::astype(c.stored("x"), dtype_of(weight->type.dtype)) : c["x"];
    const an_op *quantized = an_value_from(weight, AN_OP_SCALE_BIAS);
    if (!quantized) return product(x, mx::transpose(c.stored("weight")));
    Quantized w = parts_of(c.graph, quantized);
    return mx::quantized_matmul(x, w.codes, w.scales, w.biases, true, w.group, w.bits);
}

} // namespace

array linear(Call &c) { return c.has("bias") ? times_weight(c) + c["bias"] : times_weight(c); }

array matmul(Call &c) {
    return product(transposed_if(c.flag("transpose_x"), c["x"]), transposed_if(c.flag("transpose_y"), c["y"]));
}

const char *quantized_matrix_problem(const an_op *op) {
    for (size_t i = 0; i < op->arg_count; i++)
        if (!an_value_is_constant(op->args[i].value)) return "its codes, scales and biases must be constants";
    if (bits_of(op) == 1) return "its codes must have at least 2 bits";
    int group = group_of(op);
    return group == 32 || group == 64 || group == 128 ? nullptr : "its groups must be of 32, 64 or 128";
}

array quantized_matrix(Call &c) {
    Quantized w = parts_of(c.graph, c.op);
    return mx::dequantize(w.codes, c["scale"], c["bias"], w.group, w.bits);
}

array quantized_rows(const Graph &graph, const an_op *op, const array &rows) {
    Quantized w = parts_of(graph, op);
    auto pick = [&](const array &x) { return mx::take(x, mx::flatten(rows), 0); };
    return mx::dequantize(pick(w.codes), mx::astype(pick(w.scales), mx::float32),
                          mx::astype(pick(w.biases), mx::float32), w.group, w.bits);
}
