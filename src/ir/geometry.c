#include "ir/geometry.h"

#include "ir/rules/rules.h"

const char *const an_lstm_weights[2][4] = {{"weight_ih", "weight_hh", "bias", "peephole"},
                                           {"weight_ih_back", "weight_hh_back", "bias_back", "peephole_back"}};

an_code an_numbers_of(const an_op *op, const char *name, int count, int64_t otherwise, int64_t least, int64_t *out,
                      an_error *error) {
    const an_value *value = an_op_arg(op, name);
    AN_TRY(an_expect_sizes(op, name, AN_TENSOR(AN_INT32, count), error));
    bool known = an_value_known(value);
    for (int i = 0; i < count; i++) {
        out[i] = known ? (int64_t)an_value_number(value, (size_t)i) : value ? AN_UNKNOWN : otherwise;
        if (known && out[i] < least)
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

/* Distinct axes: so there are at most `rank`. */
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

an_factors an_factors_of(const an_op *op) {
    int x = an_type_of(op, "x")->rank, y = an_type_of(op, "y")->rank;
    bool turn_x = x > 1 && an_arg_number(op, "transpose_x", 0), turn_y = y == 1 || an_arg_number(op, "transpose_y", 0);
    return (an_factors){x - 2 + turn_x, x - 1 - turn_x, y - 2 + turn_y, y - 1 - turn_y};
}

bool an_pair_of(const an_op *op, an_value *pair[2]) {
    size_t count = 0;
    for (size_t i = 0; i < op->arg_count; i++)
        if (strcmp(op->args[i].name, "values") == 0 && count++ < 2) pair[count - 1] = op->args[i].value;
    return count == 2;
}

an_dtype an_arg_dtype(const an_op *op, const char *name, an_dtype otherwise) {
    const char *text = an_arg_string(op, name, an_dtype_name(otherwise));
    return an_dtype_find(text, strlen(text));
}

/* ---- Slices ---- */

static int64_t clamp(int64_t number, int64_t least, int64_t most) {
    return number < least ? least : number > most ? most : number;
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
    int64_t first = !begin ? (step < 0 ? most : least) : clamp(*begin < 0 ? *begin + size : *begin, least, most);
    int64_t stop = !end ? (step < 0 ? least : most) : clamp(*end < 0 ? *end + size : *end, least, most);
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
