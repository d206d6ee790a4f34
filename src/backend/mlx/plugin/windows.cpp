#include "backend/mlx/plugin/windows.hpp"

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

/* A maximum or a sum can be taken over one axis after another. `filler` is for the padding. */
array sweep(array x, const an_window &w, bool maximum, float filler) {
    for (int i = 0; i < w.axes; i++) x = padded(x, 2 + i, w.before[i], w.after[i], filler);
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

} // namespace

array convolve(Call &c) {
    an_window w = window_of(c.op);
    array x = mx::moveaxis(c["x"], 1, -1);
    array weights = mx::moveaxis(c["weight"], 1, -1);
    bool transposed = c.op->kind == AN_OP_CONV_TRANSPOSE;
    /* MLX has no groups in a transposed convolution or in one of three dimensions, so there each is computed apart. */
    int apart = transposed || w.axes == 3 ? (int)w.groups : 1;
    std::vector<array> parts = mx::split(x, apart, -1);
    std::vector<array> filters = mx::split(weights, apart, 0);
    for (int i = 0; i < apart; i++)
        parts[i] = transposed ? convolve_transposed(parts[i], filters[i], w)
                              : convolve_plainly(parts[i], filters[i], w, (int)w.groups / apart);
    array y = mx::concatenate(parts, -1);
    return mx::moveaxis(c.has("bias") ? y + c["bias"] : y, -1, 1);
}

array pool(Call &c) {
    an_window w = window_of(c.op);
    array x = c["x"];
    if (c.op->kind == AN_OP_MAX_POOL) return sweep(x, w, true, -INFINITY);
    array ones = mx::ones_like(range_of(range_of(x, 0, 0, 1), 1, 0, 1));
    array counts = sweep(ones, w, false, c.flag("exclude_padding_from_average") ? 0 : 1);
    return sweep(x, w, false, 0) / mx::maximum(counts, array(1.0F));
}

array upsample(Call &c) {
    array x = c["x"];
    bool corners = c.number("align_corners", 1) != 0;
    bool centres = c.number("half_pixel_centers", !corners) != 0;
    for (int axis : {-1, -2}) {
        int in = x.shape(axis);
        int out = (int)c.out().dims[x.ndim() + axis];
        double spacing = (double)in / out;
        if (corners) spacing = out > 1 ? (double)(in - 1) / (out - 1) : 0;
        std::vector<int> first;
        std::vector<float> weight;
        for (int64_t i = 0; i < out; i++) {
            double at = c.op->kind == AN_OP_UPSAMPLE_BILINEAR
                            ? std::clamp((double)i * spacing + (centres ? spacing / 2 - 0.5 : 0), 0.0, in - 1.0)
                            : (double)(i * in / out);
            first.push_back((int)at);
            weight.push_back((float)(at - (int)at));
        }
        array lower(first.begin(), {out});
        array share(weight.begin(), axis == -1 ? mx::Shape{out} : mx::Shape{out, 1});
        array near = mx::take(x, lower, axis);
        array far = mx::take(x, mx::minimum(lower + 1, array(in - 1)), axis);
        x = mx::where(share == 0.0F, near, near * (1.0F - share) + far * share);
    }
    return x;
}
