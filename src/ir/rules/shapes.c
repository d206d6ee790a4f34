/* shapes.c: type rules for operations that rearrange, cut or make a tensor. */
#include "ir/rules/rules.h"

/* A shape that is an argument, with its numbers as they stand. */
static an_code shape_argument(const an_op *op, an_type *result, an_error *error) {
    const an_value *shape = an_op_arg(op, "shape");
    int64_t rank = shape->type.dims[0] < 0 && op->result_count ? op->results[0].type.rank : shape->type.dims[0];
    if (rank < 0 || rank > AN_MAX_RANK) return an_expect(false, op, "shape", "at most 8 sizes", error);
    result->rank = (int)rank;
    for (int i = 0; i < rank; i++)
        result->dims[i] = an_value_known(shape) ? (int64_t)an_value_number(shape, (size_t)i) : AN_UNKNOWN;
    return ANNEAL_OK;
}

/* The size that a -1 stands for. A leading symbol survives if the rest of both shapes has the same size. */
static an_code close_shape(const an_op *op, an_type *result, int open, an_error *error) {
    const an_type *x = an_type_of(op, "x");
    bool symbolic = x->rank > 0 && x->dims[0] < 0 && x->dims[0] != AN_UNKNOWN;
    int64_t have = an_type_elements(x, symbolic ? 1 : 0), want = an_type_elements(result, 0), size = AN_UNKNOWN;
    if (!an_type_fits(result)) return an_fail(error, ANNEAL_LIMIT, "the new shape is too large");
    if (symbolic) {
        if (open == 0 && have >= 0 && have == want) size = x->dims[0];
    } else if (have >= 0 && want >= 0) {
        bool fits = open >= 0 ? want > 0 && have % want == 0 : have == want;
        if (!fits) return an_expect(false, op, "x", "as many elements as the new shape", error);
        if (open >= 0) size = have / want;
    }
    if (open >= 0) result->dims[open] = size;
    return ANNEAL_OK;
}

AN_TYPE_RULE(reshape) {
    const an_type *x = an_type_of(op, "x");
    *result = (an_type){.dtype = x->dtype};
    AN_TRY(shape_argument(op, result, error));
    if (!an_value_known(an_op_arg(op, "shape"))) return ANNEAL_OK;
    /* A 0 in the shape copies one of x's sizes, unless x has no elements: then it is a size of 0. */
    bool empty = an_type_elements(x, 0) == 0;
    int open = -1;
    for (int i = 0; i < result->rank; i++) {
        int from = i + x->rank - result->rank;
        int64_t *dim = &result->dims[i];
        if (*dim < -1 || (*dim == -1 && open >= 0))
            return an_fail(error, ANNEAL_INVALID, "shape holds %" PRId64 ", expected sizes and at most one -1", *dim);
        if (*dim == 0 && !empty && opset < 17 && from != i)
            return an_fail(error, ANNEAL_INVALID, "before ios17 a 0 in shape needs the rank to stay the same");
        if (*dim == -1) open = i;
        if (*dim == 0 && !empty) *dim = from < 0 ? 1 : x->dims[from];
        if (i == open) *dim = 1;
    }
    return close_shape(op, result, open, error);
}

AN_TYPE_RULE(squeeze) {
    const an_type *x = an_type_of(op, "x");
    bool chosen[AN_MAX_RANK], listed = an_op_arg(op, "axes");
    AN_TRY(an_axes_of(op, x->rank, chosen, error));
    *result = (an_type){.dtype = x->dtype};
    for (int i = 0; i < x->rank; i++)
        if (!chosen[i] || (x->dims[i] != 1 && !(listed && x->dims[i] < 0))) result->dims[result->rank++] = x->dims[i];
    return ANNEAL_OK;
}

AN_TYPE_RULE(expand_dims) {
    const an_type *x = an_type_of(op, "x");
    int64_t rank = x->rank + an_type_of(op, "axes")->dims[0];
    if (rank > AN_MAX_RANK) return an_expect(false, op, "axes", "a result of rank 8 at most", error);
    bool added[AN_MAX_RANK];
    AN_TRY(an_axes_of(op, (int)rank, added, error));
    *result = (an_type){.dtype = x->dtype, .rank = (int)rank};
    int from = 0;
    for (int i = 0; i < rank; i++) {
        result->dims[i] = added[i] ? 1 : x->dims[from];
        if (!added[i]) from++;
    }
    return ANNEAL_OK;
}

AN_TYPE_RULE(transpose) {
    const an_type *x = an_type_of(op, "x");
    int perm[AN_MAX_RANK];
    AN_TRY(an_perm_of(op, perm, error));
    *result = *x;
    for (int i = 0; i < x->rank; i++) result->dims[i] = x->dims[perm[i]];
    return ANNEAL_OK;
}

AN_TYPE_RULE(slice) {
    const an_type *x = an_type_of(op, "x");
    an_slice slice;
    AN_TRY(an_slice_of(op, &slice, error));
    *result = (an_type){.dtype = x->dtype};
    for (int i = 0; i < x->rank; i++)
        if (!slice.squeezed[i]) result->dims[result->rank++] = slice.count[i];
    return ANNEAL_OK;
}

AN_TYPE_RULE(slice_update) {
    an_type part;
    AN_TRY(an_rule_slice(op, opset, &part, error));
    *result = *an_type_of(op, "x");
    return an_expect(an_type_compatible(&part, an_type_of(op, "update")), op, "update", an_type_format(&part).text,
                     error);
}

AN_TYPE_RULE(pad) {
    int64_t before[AN_MAX_RANK], after[AN_MAX_RANK];
    AN_TRY(an_padding_of(op, before, after, error));
    *result = *an_type_of(op, "x");
    for (int i = 0; i < result->rank; i++) {
        int64_t *dim = &result->dims[i];
        if (before[i] || after[i]) *dim = *dim < 0 || before[i] < 0 ? AN_UNKNOWN : *dim + before[i] + after[i];
    }
    const an_value *filler = an_op_arg(op, "constant_val");
    return an_expect(!filler || filler->type.dtype == result->dtype, op, "constant_val", "x's element type", error);
}

AN_TYPE_RULE(tile) {
    *result = *an_type_of(op, "x");
    int64_t times[AN_MAX_RANK];
    AN_TRY(an_numbers_of(op, "reps", result->rank, 1, 1, times, error));
    for (int i = 0; i < result->rank; i++)
        if (times[i] != 1)
            result->dims[i] = times[i] < 0 || result->dims[i] < 0 ? AN_UNKNOWN : result->dims[i] * times[i];
    return ANNEAL_OK;
}

AN_TYPE_RULE(shape) {
    *result = AN_TENSOR(AN_INT32, an_type_of(op, "x")->rank);
    return ANNEAL_OK;
}

static an_dtype filler_type(const an_op *op) {
    return an_op_arg(op, "value") ? an_type_of(op, "value")->dtype : AN_FP32;
}

AN_TYPE_RULE(fill) {
    *result = (an_type){.dtype = filler_type(op)};
    AN_TRY(shape_argument(op, result, error));
    return an_numbers_of(op, "shape", result->rank, 0, 0, result->dims, error);
}

AN_TYPE_RULE(fill_like) {
    *result = *an_type_of(op, "ref_tensor");
    result->dtype = filler_type(op);
    return ANNEAL_OK;
}

AN_TYPE_RULE(range) {
    an_dtype dtype = an_type_of(op, "start")->dtype;
    AN_TRY(an_expect(an_type_of(op, "end")->dtype == dtype, op, "end", "start's element type", error));
    AN_TRY(an_expect(an_type_of(op, "step")->dtype == dtype, op, "step", "start's element type", error));
    *result = AN_TENSOR(dtype, AN_UNKNOWN);
    for (size_t i = 0; i < op->arg_count; i++)
        if (!an_value_known(op->args[i].value)) return ANNEAL_OK;
    double count = ceil((an_arg_number(op, "end", 0) - an_arg_number(op, "start", 0)) / an_arg_number(op, "step", 0));
    if (!isfinite(count)) return an_fail(error, ANNEAL_INVALID, "start and end must be finite, and step not 0");
    result->dims[0] = (int64_t)fmax(0, fmin(count, 0x1p62));
    return ANNEAL_OK;
}
