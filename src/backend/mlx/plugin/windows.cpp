/* windows.cpp: convolutions, pools, upsampling and lstm. */
#include "backend/mlx/plugin/graph.hpp"

array stepped(const array &x, int axis, int64_t start, int64_t step, int64_t count) {
    if (step < 0 && count > 1) return mx::take(x, mx::arange((int)count) * (int)step + (int)start, axis);
    mx::Shape first(x.ndim(), 0), stop = x.shape(), strides(x.ndim(), 1);
    first[axis] = (int)start;
    strides[axis] = count > 1 ? (int)step : 1;
    stop[axis] = (int)(count ? start + (count - 1) * strides[axis] + 1 : start);
    return mx::slice(x, first, stop, strides);
}

namespace {

an_window window_of(const an_op *op) {
    an_window window;
    an_error error;
    must(an_window_of(op, &window, &error), error);
    return window;
}

std::vector<int> list(const int64_t *numbers, int count) { return std::vector<int>(numbers, numbers + count); }

array padded(const array &x, int axis, int64_t before, int64_t after, float filler) {
    return before > 0 || after > 0
               ? mx::pad(x, {axis}, {(int)before}, {(int)std::max<int64_t>(after, 0)}, array(filler))
               : x;
}

/* The channels are last, in the weights too. */
array convolve_plainly(array x, const array &weights, const an_window &w, int groups) {
    for (int i = 0; i < w.axes; i++) x = padded(x, 1 + i, w.before[i], w.after[i], 0);
    std::vector<int> none(w.axes, 0);
    return mx::conv_general(x, weights, list(w.stride, w.axes), none, none, list(w.dilation, w.axes),
                            std::vector<int>(w.axes, 1), groups);
}

array convolve_transposed(const array &x, const array &weights, const an_window &w) {
    std::vector<int> reach;
    for (int i = 0; i < w.axes; i++) reach.push_back((int)((w.kernel[i] - 1) * w.dilation[i]));
    array y = mx::conv_general(x, mx::swapaxes(weights, 0, -1), std::vector<int>(w.axes, 1), reach, reach,
                               list(w.dilation, w.axes), list(w.stride, w.axes), 1, true);
    for (int i = 0; i < w.axes; i++)
        y = stepped(padded(y, 1 + i, 0, w.before[i] + w.out[i] - y.shape(1 + i), 0), 1 + i, w.before[i], 1, w.out[i]);
    return y;
}

/* A maximum or a sum can be taken over one axis after another. `inside` fills the padding. */
array sweep(array x, const an_window &w, bool maximum, float inside) {
    for (int i = 0; i < w.axes; i++) x = padded(x, 2 + i, w.before[i], w.after[i], inside);
    for (int i = 0; i < w.axes; i++) {
        x = padded(x, 2 + i, 0, (w.out[i] - 1) * w.stride[i] + w.kernel[i] - x.shape(2 + i), maximum ? -INFINITY : 0);
        array y = stepped(x, 2 + i, 0, w.stride[i], w.out[i]);
        for (int64_t k = 1; k < w.kernel[i]; k++) {
            array next = stepped(x, 2 + i, k, w.stride[i], w.out[i]);
            y = maximum ? mx::maximum(y, next) : y + next;
        }
        x = y;
    }
    return x;
}

array activate(const an_op *op, const char *name, const char *usual, const array &x) {
    char kind = an_arg_string(op, name, usual)[0];
    return kind == 's' ? mx::sigmoid(x) : kind == 't' ? mx::tanh(x) : kind == 'r' ? mx::maximum(x, array(0.0F)) : x;
}

void advance(const Graph &g, const an_op *op, const char *peephole, const array &sums, array &h, array &c) {
    std::vector<array> gates = mx::split(sums, 4, 1);
    std::vector<array> peeps =
        an_op_arg(op, peephole) ? mx::split(g.wide(op, peephole), 3) : std::vector<array>(3, array(0.0F));
    auto gate = [&](int i) { return activate(op, "recurrent_activation", "sigmoid", gates[i] + peeps[i] * c); };
    float clip = (float)an_arg_number(op, "clip", INFINITY);
    c = mx::clip(gate(1) * c + gate(0) * activate(op, "cell_activation", "tanh", gates[3]), array(-clip), array(clip));
    h = gate(2) * activate(op, "activation", "tanh", c);
}

} // namespace

array convolve(const Graph &g, const an_op *op) {
    an_window w = window_of(op);
    array x = mx::moveaxis(g.wide(op, "x"), 1, -1), weights = mx::moveaxis(g.wide(op, "weight"), 1, -1);
    bool transposed = op->kind == AN_OP_CONV_TRANSPOSE;
    int apart = transposed || w.axes == 3 ? (int)w.groups : 1; /* MLX has groups only for the rest */
    std::vector<array> parts = mx::split(x, apart, -1), filters = mx::split(weights, apart, 0);
    for (int i = 0; i < apart; i++)
        parts[i] = transposed ? convolve_transposed(parts[i], filters[i], w)
                              : convolve_plainly(parts[i], filters[i], w, (int)w.groups / apart);
    array y = mx::concatenate(parts, -1);
    return mx::moveaxis(an_op_arg(op, "bias") ? y + g.wide(op, "bias") : y, -1, 1);
}

array pool(const Graph &g, const an_op *op) {
    an_window w = window_of(op);
    array x = g.wide(op, "x");
    if (op->kind == AN_OP_MAX_POOL) return sweep(x, w, true, -INFINITY);
    array ones = mx::ones_like(stepped(stepped(x, 0, 0, 1, 1), 1, 0, 1, 1));
    return sweep(x, w, false, 0) /
           mx::maximum(sweep(ones, w, false, an_arg_number(op, "exclude_padding_from_average", 0) ? 0 : 1),
                       array(1.0F));
}

array upsample(const Graph &g, const an_op *op) {
    array x = g.wide(op, "x");
    bool corners = an_arg_number(op, "align_corners", 1), centres = an_arg_number(op, "half_pixel_centers", !corners);
    for (int axis : {-1, -2}) {
        int in = x.shape(axis), out = (int)op->results->type.dims[x.ndim() + axis];
        double spacing = !corners ? (double)in / out : out > 1 ? (double)(in - 1) / (out - 1) : 0;
        std::vector<int> first;
        std::vector<float> weight;
        for (int64_t i = 0; i < out; i++) {
            double at = op->kind == AN_OP_UPSAMPLE_BILINEAR
                            ? std::clamp((double)i * spacing + (centres ? spacing / 2 - 0.5 : 0), 0.0, in - 1.0)
                            : (double)(i * in / out);
            first.push_back((int)at);
            weight.push_back((float)(at - (int)at));
        }
        array lower(first.begin(), {out}), share(weight.begin(), axis == -1 ? mx::Shape{out} : mx::Shape{out, 1});
        array near = mx::take(x, lower, axis), far = mx::take(x, mx::minimum(lower + 1, array(in - 1)), axis);
        x = mx::where(share == 0.0F, near, near * (1.0F - share) + far * share);
    }
    return x;
}

void recur(Graph &g, const an_op *op) {
    char direction = an_arg_string(op, "direction", "forward")[0];
    int ways = direction == 'b' ? 2 : 1, steps = g.arg(op, "x").shape(0);
    std::vector<array> h = mx::split(g.wide(op, "initial_h"), ways, 1), c = mx::split(g.wide(op, "initial_c"), ways, 1),
                       sequences;
    for (int way = 0; way < ways; way++) {
        const char *const *names = an_lstm_weights[way];
        array inputs = mx::matmul(g.wide(op, "x"), mx::transpose(g.wide(op, names[0]))),
              recurrent = mx::transpose(g.wide(op, names[1]));
        if (an_op_arg(op, names[2])) inputs = inputs + g.wide(op, names[2]);
        std::vector<array> all(steps, h[way]);
        for (int i = 0; i < steps; i++) {
            int step = way || direction == 'r' ? steps - 1 - i : i;
            advance(g, op, names[3], mx::take(inputs, step, 0) + mx::matmul(h[way], recurrent), h[way], c[way]);
            all[step] = h[way];
        }
        sequences.push_back(an_arg_number(op, "output_sequence", 0) ? mx::stack(all) : h[way]);
    }
    g.give(op, mx::concatenate(sequences, -1), 0);
    g.give(op, mx::concatenate(h, 1), 1);
    g.give(op, mx::concatenate(c, 1), 2);
}
