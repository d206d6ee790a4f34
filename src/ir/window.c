/* window.c: the geometry of convolutions and pools. */
#include "ir/rules/rules.h"

static int64_t reach(const an_window *w, int i) { return (w->kernel[i] - 1) * w->dilation[i] + 1; }

static void share_padding(an_window *w, int i, int64_t total, const char *type) {
    if (total < 0) total = 0;
    w->before[i] = strcmp(type, "same_lower") == 0 ? total - total / 2 : total / 2;
    w->after[i] = total - w->before[i];
}

static void slide(an_window *w, int i, const char *type, bool round_up) {
    int64_t in = w->in[i], stride = w->stride[i];
    if (type[0] == 's') share_padding(w, i, ((in + stride - 1) / stride - 1) * stride + reach(w, i) - in, type);
    int64_t padding = w->before[i] + w->after[i], room = in + padding - reach(w, i) + (round_up ? stride - 1 : 0);
    w->out[i] = room < 0 ? 0 : room / stride + 1;
    /* A last window that would begin in the padding is dropped. */
    if (round_up && padding && 2 * (w->out[i] - 1) * stride >= 2 * in + padding) w->out[i]--;
}

static void spread(an_window *w, int i, const char *type, int64_t asked) {
    int64_t whole = (w->in[i] - 1) * w->stride[i] + reach(w, i);
    w->out[i] = asked ? asked : type[0] == 's' ? w->in[i] * w->stride[i] : whole - w->before[i] - w->after[i];
    if (type[0] == 's') share_padding(w, i, whole - w->out[i], type);
}

static an_code read_kernel(const an_op *op, an_window *w, an_error *error) {
    const an_value *weight = an_op_arg(op, "weight");
    if (!weight) return an_numbers_of(op, "kernel_sizes", w->axes, 1, 1, w->kernel, error);
    bool fits = weight->type.rank == w->axes + 2;
    for (int i = 0; fits && i < weight->type.rank; i++) fits = weight->type.dims[i] != 0;
    if (!fits) return an_expect(false, op, "weight", "x's rank, and no size of 0", error);
    memcpy(w->kernel, weight->type.dims + 2, (size_t)w->axes * sizeof *w->kernel);
    return ANNEAL_OK;
}

an_code an_window_of(const an_op *op, an_window *w, an_error *error) {
    const an_type *x = an_type_of(op, "x");
    *w = (an_window){.axes = x->rank - 2, .groups = (int64_t)an_arg_number(op, "groups", 1)};
    if (w->axes < 1 || w->axes > AN_MAX_SPATIAL)
        return an_expect(false, op, "x", "a batch, channels and 1 to 3 more axes", error);
    if (w->groups < 1) return an_fail(error, ANNEAL_INVALID, "groups is %" PRId64 ", expected at least 1", w->groups);
    AN_TRY(read_kernel(op, w, error));
    AN_TRY(an_numbers_of(op, "strides", w->axes, 1, 1, w->stride, error));
    AN_TRY(an_numbers_of(op, "dilations", w->axes, 1, 1, w->dilation, error));
    const char *type = an_arg_string(op, "pad_type", "valid");
    int64_t pad[2 * AN_MAX_SPATIAL] = {0}, asked[2 + AN_MAX_SPATIAL];
    if (strcmp(type, "custom") == 0) AN_TRY(an_numbers_of(op, "pad", 2 * w->axes, 0, 0, pad, error));
    AN_TRY(an_numbers_of(op, "output_shape", x->rank, 0, 1, asked, error));
    for (int i = 0; i < w->axes; i++) {
        w->in[i] = x->dims[2 + i];
        w->before[i] = pad[2 * i];
        w->after[i] = pad[2 * i + 1];
        w->out[i] = AN_UNKNOWN;
        if (w->in[i] < 0 || w->kernel[i] < 0) continue;
        if (reach(w, i) > INT32_MAX) return an_fail(error, ANNEAL_LIMIT, "the window is too large on axis %d", 2 + i);
        if (op->kind == AN_OP_CONV_TRANSPOSE)
            spread(w, i, type, asked[2 + i]);
        else
            slide(w, i, type, an_arg_number(op, "ceil_mode", 0));
        if (w->out[i] < 1 || w->in[i] == 0)
            return an_fail(error, ANNEAL_INVALID, "axis %d of %s is too short for a window of %" PRId64, 2 + i,
                           an_type_format(x).text, reach(w, i));
    }
    return ANNEAL_OK;
}
