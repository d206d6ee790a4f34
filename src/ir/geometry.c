#include "ir/geometry.h"

#include <inttypes.h>

#include "ir/expect.h"

const char *const an_lstm_weights[2][4] = {{"weight_ih", "weight_hh", "bias", "peephole"},
                                           {"weight_ih_back", "weight_hh_back", "bias_back", "peephole_back"}};

an_code an_numbers_of(const an_op *op, const char *name, int count, int64_t otherwise, int64_t least, int64_t *out,
                      an_error *error) {
    const an_value *value = an_op_arg(op, name);
    AN_TRY(an_expect_sizes(op, name, AN_TENSOR(AN_INT32, count), error));
    bool known = an_value_known(value);
    for (int i = 0; i < count; i++) {
        if (!known) {
            out[i] = value ? AN_UNKNOWN : otherwise;
            continue;
        }
        out[i] = (int64_t)an_value_number(value, (size_t)i);
        if (out[i] < least)
            return an_fail(error, ANNEAL_INVALID, "%s holds %" PRId64 ", expected at least %" PRId64, name, out[i],
                           least);
    }
    return ANNEAL_OK;
}

static an_code resolve_axis(const char *name, int64_t axis, int rank, int *out, an_error *error) {
    if (axis < -rank || axis >= rank)
        return an_fail(error, ANNEAL_INVALID, "%s names axis %" PRId64 ", but the rank is %d", name, axis, rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return ANNEAL_OK;
}

an_code an_axis_of(const an_op *op, const char *name, int otherwise, int rank, int *out, an_error *error) {
    return resolve_axis(name, (int64_t)an_arg_number(op, name, otherwise), rank, out, error);
}

an_code an_expect_per_axis(const an_op *op, const char *name, const an_type *x, an_error *error) {
    const an_value *value = an_op_arg(op, name);
    if (!value || value->type.rank == 0) return ANNEAL_OK;
    AN_TRY(an_expect(an_op_arg(op, "axis"), op, name, "a scalar, since there is no axis", error));
    int axis;
    AN_TRY(an_axis_of(op, "axis", 0, x->rank, &axis, error));
    return an_expect_sizes(op, name, AN_TENSOR(x->dtype, value->type.dims[0] == 1 ? 1 : x->dims[axis]), error);
}

/* The axes must be distinct, so at most `rank` are written. */
static an_code list_axes(const an_value *list, const char *name, int rank, int *axes, bool *chosen, an_error *error) {
    for (int64_t i = 0; i < list->type.dims[0]; i++) {
        int axis;
        AN_TRY(resolve_axis(name, (int64_t)an_value_number(list, (size_t)i), rank, &axis, error));
        if (chosen[axis]) return an_fail(error, ANNEAL_INVALID, "%s names axis %d twice", name, axis);
        chosen[axis] = true;
        axes[i] = axis;
    }
    return ANNEAL_OK;
}

an_code an_axes_of(const an_op *op, int rank, bool chosen[AN_MAX_RANK], an_error *error) {
    const an_value *list = an_op_arg(op, "axes");
    for (int i = 0; i < AN_MAX_RANK; i++) chosen[i] = !list && i < rank;
    int axes[AN_MAX_RANK];
    return list ? list_axes(list, "axes", rank, axes, chosen, error) : ANNEAL_OK;
}

an_code an_perm_of(const an_op *op, int perm[AN_MAX_RANK], an_error *error) {
    int rank = an_type_of(op, "x")->rank;
    bool chosen[AN_MAX_RANK] = {0};
    memset(perm, 0, AN_MAX_RANK * sizeof *perm);
    AN_TRY(an_expect_sizes(op, "perm", AN_TENSOR(AN_INT32, rank), error));
    return list_axes(an_op_arg(op, "perm"), "perm", rank, perm, chosen, error);
}

an_code an_padding_of(const an_op *op, int64_t before[AN_MAX_RANK], int64_t after[AN_MAX_RANK], an_error *error) {
    const an_type *x = an_type_of(op, "x");
    int64_t count = an_type_of(op, "pad")->dims[0], pairs[2 * AN_MAX_RANK] = {0};
    if (count < 0) count = 2 * x->rank;
    if (count % 2 || count > 2 * x->rank)
        return an_expect(false, op, "pad", "two numbers for each of x's last axes", error);
    AN_TRY(an_numbers_of(op, "pad", (int)count, 0, 0, pairs + 2 * x->rank - count, error));
    const char *mode = an_arg_string(op, "mode", "constant");
    bool reflects = strcmp(mode, "reflect") == 0, replicates = strcmp(mode, "replicate") == 0;
    for (int i = 0; i < x->rank; i++) {
        before[i] = pairs[2 * i];
        after[i] = pairs[2 * i + 1];
        int64_t most = before[i] > after[i] ? before[i] : after[i], size = x->dims[i];
        if (most > 0 && size >= 0 && (reflects ? most >= size : replicates && size == 0))
            return an_fail(error, ANNEAL_INVALID, "axis %d has %" PRId64 " elements, too few to %s %" PRId64, i, size,
                           mode, most);
    }
    return ANNEAL_OK;
}

an_matmul_axes an_matmul_axes_of(const an_op *op) {
    int x = an_type_of(op, "x")->rank, y = an_type_of(op, "y")->rank;
    bool turn_x = x > 1 && an_arg_number(op, "transpose_x", 0);
    bool turn_y = y == 1 || an_arg_number(op, "transpose_y", 0);
    return (an_matmul_axes){.x_rows = turn_x ? x - 1 : x - 2,
                            .x_depth = turn_x ? x - 2 : x - 1,
                            .y_depth = turn_y ? y - 1 : y - 2,
                            .y_columns = turn_y ? y - 2 : y - 1};
}

bool an_einsum_operands(const an_op *op, an_value *pair[2]) {
    size_t count = 0;
    for (size_t i = 0; i < op->arg_count; i++) {
        if (strcmp(op->args[i].name, "values") != 0) continue;
        if (count < 2) pair[count] = op->args[i].value;
        count++;
    }
    return count == 2;
}

an_dtype an_arg_dtype(const an_op *op, const char *name, an_dtype otherwise) {
    const char *text = an_arg_string(op, name, an_dtype_name(otherwise));
    return an_dtype_find(text, strlen(text));
}

/* ---- Slices ---- */

static int64_t clamp(int64_t number, int64_t least, int64_t most) {
    if (number < least) return least;
    return number > most ? most : number;
}

static an_code slice_by_size(const an_op *op, const an_type *x, an_slice *out, an_error *error) {
    AN_TRY(an_numbers_of(op, "size", x->rank, 0, -1, out->count, error));
    for (int i = 0; i < x->rank; i++) {
        int64_t size = x->dims[i], *start = &out->start[i], *count = &out->count[i];
        bool known = size >= 0 && *start != AN_UNKNOWN;
        if (*start < 0) *start = known ? *start + size : AN_UNKNOWN;
        if (known && (*start < 0 || *start + (*count < 0 ? 0 : *count) > size))
            return an_fail(error, ANNEAL_INVALID, "the slice leaves axis %d of %s", i, an_type_format(x).text);
        if (*count != -1) continue;
        if (*start == 0)
            *count = size; /* which may be a symbol */
        else
            *count = known ? size - *start : AN_UNKNOWN;
    }
    return ANNEAL_OK;
}

/* Python's rules. NULL stands for a bound that is left out. */
static void slice_axis(int64_t size, const int64_t *begin, const int64_t *end, int64_t step, int64_t *start,
                       int64_t *count) {
    int64_t least = step < 0 ? -1 : 0, most = step < 0 ? size - 1 : size;
    int64_t first = step < 0 ? most : least, stop = step < 0 ? least : most;
    if (begin) first = clamp(*begin < 0 ? *begin + size : *begin, least, most);
    if (end) stop = clamp(*end < 0 ? *end + size : *end, least, most);
    int64_t span = step < 0 ? first - stop : stop - first, stride = step < 0 ? -step : step;
    *count = span > 0 ? (span + stride - 1) / stride : 0;
    *start = *count ? first : 0;
}

static an_code pick_element(const an_type *x, int axis, an_slice *out, an_error *error) {
    int64_t size = x->dims[axis], *start = &out->start[axis];
    out->squeezed[axis] = true;
    out->count[axis] = 1;
    if (size >= 0 && *start != AN_UNKNOWN && (*start < -size || *start >= size))
        return an_fail(error, ANNEAL_INVALID, "position %" PRId64 " is outside axis %d of %s", *start, axis,
                       an_type_format(x).text);
    if (*start < 0) *start = size >= 0 && *start != AN_UNKNOWN ? *start + size : AN_UNKNOWN;
    return ANNEAL_OK;
}

an_code an_slice_of(const an_op *op, an_slice *out, an_error *error) {
    const an_type *x = an_type_of(op, "x");
    *out = (an_slice){0};
    AN_TRY(an_numbers_of(op, "begin", x->rank, 0, INT32_MIN, out->start, error));
    AN_TRY(an_numbers_of(op, "stride", x->rank, 1, INT32_MIN, out->step, error));
    if (op->kind == AN_OP_SLICE_BY_SIZE) return slice_by_size(op, x, out, error);
    int64_t end[AN_MAX_RANK], no_begin[AN_MAX_RANK], no_end[AN_MAX_RANK], squeeze[AN_MAX_RANK];
    AN_TRY(an_numbers_of(op, "end", x->rank, 0, INT32_MIN, end, error));
    AN_TRY(an_numbers_of(op, "begin_mask", x->rank, 0, 0, no_begin, error));
    AN_TRY(an_numbers_of(op, "end_mask", x->rank, 0, 0, no_end, error));
    AN_TRY(an_numbers_of(op, "squeeze_mask", x->rank, 0, 0, squeeze, error));
    for (int i = 0; i < x->rank; i++) {
        if (no_begin[i]) out->start[i] = 0;
        int64_t begin = out->start[i];
        if (squeeze[i]) {
            AN_TRY(pick_element(x, i, out, error));
        } else if (out->step[i] == 0) {
            return an_fail(error, ANNEAL_INVALID, "the stride of axis %d is 0", i);
        } else if (begin == 0 && no_end[i] && out->step[i] == 1) {
            out->count[i] = x->dims[i]; /* which may be a symbol */
        } else if (x->dims[i] < 0 || begin == AN_UNKNOWN || (!no_end[i] && end[i] == AN_UNKNOWN)) {
            out->count[i] = AN_UNKNOWN;
            if (begin < 0 || out->step[i] < 0) out->start[i] = AN_UNKNOWN;
        } else {
            slice_axis(x->dims[i], no_begin[i] ? NULL : &begin, no_end[i] ? NULL : &end[i], out->step[i],
                       &out->start[i], &out->count[i]);
        }
    }
    return ANNEAL_OK;
}

/* ---- The windows of convolutions and pools ---- */

/* How many input positions one window spans on axis i. */
static int64_t reach(const an_window *w, int i) { return (w->kernel[i] - 1) * w->dilation[i] + 1; }

static bool is_same(const char *pad_type) { return strncmp(pad_type, "same", strlen("same")) == 0; }

static void share_padding(an_window *w, int i, int64_t total, const char *type) {
    if (total < 0) total = 0;
    w->before[i] = strcmp(type, "same_lower") == 0 ? total - total / 2 : total / 2;
    w->after[i] = total - w->before[i];
}

/* The output size of a conv or a pool. */
static void slide(an_window *w, int i, const char *type, bool round_up) {
    int64_t in = w->in[i], stride = w->stride[i];
    if (is_same(type)) share_padding(w, i, ((in + stride - 1) / stride - 1) * stride + reach(w, i) - in, type);
    int64_t padding = w->before[i] + w->after[i], room = in + padding - reach(w, i) + (round_up ? stride - 1 : 0);
    w->out[i] = room < 0 ? 0 : room / stride + 1;
    /* A last window that would begin in the padding is dropped. */
    if (round_up && padding && 2 * (w->out[i] - 1) * stride >= 2 * in + padding) w->out[i]--;
}

/* The output size of a conv_transpose. `asked` is from output_shape, or 0. */
static void spread(an_window *w, int i, const char *type, int64_t asked) {
    int64_t whole = (w->in[i] - 1) * w->stride[i] + reach(w, i);
    w->out[i] = is_same(type) ? w->in[i] * w->stride[i] : whole - w->before[i] - w->after[i];
    if (asked) w->out[i] = asked;
    if (is_same(type)) share_padding(w, i, whole - w->out[i], type);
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
