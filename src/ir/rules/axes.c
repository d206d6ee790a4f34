/* axes.c: type rules for operations along one axis or several. */
#include "ir/rules/rules.h"

/* The type that all of `values` share, but for the sizes on `axis`, which are summed. */
static an_code join_values(const an_op *op, int axis, an_type *result, int64_t *count, an_error *error) {
    *result = *an_type_of(op, "values");
    *count = 0;
    int64_t total = 0;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        if (strcmp(arg->name, "values") != 0) continue;
        an_type type = arg->value->type;
        *count += 1;
        if (axis >= 0 && axis < type.rank) {
            total = total < 0 || type.dims[axis] < 0 ? AN_UNKNOWN : total + type.dims[axis];
            type.dims[axis] = result->dims[axis];
        }
        if (!an_type_compatible(&type, result))
            return an_fail(error, ANNEAL_INVALID, "%.80s is %s, which does not go with %s", arg->value->name,
                           an_type_format(&arg->value->type).text, an_type_format(result).text);
        for (int i = 0; i < type.rank; i++)
            if (result->dims[i] == AN_UNKNOWN) result->dims[i] = type.dims[i];
    }
    if (axis >= 0) result->dims[axis] = total;
    return ANNEAL_OK;
}

/* Scalars count as vectors of one element: that is how shapes are put together. */
AN_TYPE_RULE(concat) {
    int rank = an_type_of(op, "values")->rank, axis;
    AN_TRY(an_axis_of(op, "axis", 0, rank ? rank : 1, &axis, error));
    bool alike = rank == 0 || an_arg_number(op, "interleave", 0);
    int64_t count;
    AN_TRY(join_values(op, alike ? -1 : axis, result, &count, error));
    if (rank == 0) *result = AN_TENSOR(result->dtype, 1);
    if (alike) result->dims[axis] = result->dims[axis] < 0 ? AN_UNKNOWN : result->dims[axis] * count;
    return ANNEAL_OK;
}

AN_TYPE_RULE(stack) {
    int64_t count;
    int axis;
    AN_TRY(join_values(op, -1, result, &count, error));
    if (result->rank == AN_MAX_RANK) return an_expect(false, op, "values", "a rank below 8", error);
    AN_TRY(an_axis_of(op, "axis", 0, result->rank + 1, &axis, error));
    for (int i = result->rank; i > axis; i--) result->dims[i] = result->dims[i - 1];
    result->rank++;
    result->dims[axis] = count;
    return ANNEAL_OK;
}

AN_TYPE_RULE(split) {
    const an_type *x = an_type_of(op, "x");
    const an_value *sizes = an_op_arg(op, "split_sizes");
    int axis;
    AN_TRY(an_axis_of(op, "axis", 0, x->rank, &axis, error));
    int64_t whole = x->dims[axis], count = (int64_t)op->result_count, total = 0;
    if (sizes) AN_TRY(an_expect_sizes(op, "split_sizes", AN_TENSOR(AN_INT32, count), error));
    bool known = sizes ? an_value_known(sizes) : whole >= 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t size = AN_UNKNOWN;
        if (known) size = sizes ? (int64_t)an_value_number(sizes, (size_t)i) : whole / count;
        if (known && size < 0) return an_fail(error, ANNEAL_INVALID, "split_sizes holds %" PRId64, size);
        result[i] = *x;
        result[i].dims[axis] = size;
        if (known) total += size;
    }
    if (!known || whole < 0 || total == whole) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "the parts add up to %" PRId64 ", but axis %d of x has %" PRId64, total, axis,
                   whole);
}

AN_TYPE_RULE(gather) {
    const an_type *x = an_type_of(op, "x"), *indices = an_type_of(op, "indices");
    int axis, batch = (int)an_arg_number(op, "batch_dims", 0);
    AN_TRY(an_axis_of(op, "axis", 0, x->rank, &axis, error));
    if (batch < 0 || batch > axis || batch > indices->rank)
        return an_fail(error, ANNEAL_INVALID, "batch_dims is %d, expected 0 up to the axis and the rank of indices",
                       batch);
    AN_TRY(an_expect(x->rank + indices->rank - batch <= AN_MAX_RANK + 1, op, "indices", "a result of rank 8 at most",
                     error));
    *result = (an_type){.dtype = x->dtype};
    for (int i = 0; i < x->rank; i++) {
        if (i < batch)
            AN_TRY(an_expect(an_dims_agree(x->dims[i], indices->dims[i]), op, "indices", "x's batch sizes", error));
        if (i != axis) {
            result->dims[result->rank++] = x->dims[i];
        } else {
            for (int j = batch; j < indices->rank; j++) result->dims[result->rank++] = indices->dims[j];
        }
    }
    return ANNEAL_OK;
}

AN_TYPE_RULE(gather_along_axis) {
    an_type wanted = *an_type_of(op, "x");
    int axis;
    AN_TRY(an_axis_of(op, "axis", 0, wanted.rank, &axis, error));
    wanted.dims[axis] = AN_UNKNOWN;
    *result = *an_type_of(op, "indices");
    result->dtype = wanted.dtype;
    return an_expect_sizes(op, "indices", wanted, error);
}

static void reduce(const an_op *op, const bool *chosen, an_type *result) {
    const an_type *x = an_type_of(op, "x");
    bool keep = an_arg_number(op, "keep_dims", 0);
    *result = (an_type){.dtype = x->dtype};
    for (int i = 0; i < x->rank; i++)
        if (keep || !chosen[i]) result->dims[result->rank++] = chosen[i] ? 1 : x->dims[i];
}

AN_TYPE_RULE(reduce) {
    bool chosen[AN_MAX_RANK];
    AN_TRY(an_axes_of(op, an_type_of(op, "x")->rank, chosen, error));
    reduce(op, chosen, result);
    return ANNEAL_OK;
}

static an_code check_index_range(const an_op *op, an_dtype indices, int axis, an_error *error) {
    return an_expect((double)an_type_of(op, "x")->dims[axis] <= an_dtype_most(indices) + 1, op, "x",
                     "an axis whose positions fit the type of the indices", error);
}

AN_TYPE_RULE(reduce_arg) {
    bool chosen[AN_MAX_RANK] = {0};
    int axis;
    AN_TRY(an_axis_of(op, "axis", -1, an_type_of(op, "x")->rank, &axis, error));
    AN_TRY(an_expect(an_type_of(op, "x")->dims[axis] != 0, op, "x", "an element on its axis", error));
    chosen[axis] = true;
    reduce(op, chosen, result);
    result->dtype = an_arg_dtype(op, "output_dtype", AN_INT32);
    return check_index_range(op, result->dtype, axis, error);
}

AN_TYPE_RULE(along_axis) {
    int axis;
    *result = *an_type_of(op, "x");
    return an_axis_of(op, "axis", 0, result->rank, &axis, error);
}

AN_TYPE_RULE(topk) {
    int axis;
    *result = *an_type_of(op, "x");
    AN_TRY(an_axis_of(op, "axis", -1, result->rank, &axis, error));
    bool known = !an_op_arg(op, "k") || an_value_known(an_op_arg(op, "k"));
    int64_t size = result->dims[axis], k = (int64_t)an_arg_number(op, "k", 1);
    if (known && (k < 0 || (size >= 0 && k > size)))
        return an_fail(error, ANNEAL_INVALID, "k is %" PRId64 ", expected 0 up to the size of axis %d of %s", k, axis,
                       an_type_format(result).text);
    result->dims[axis] = known ? k : AN_UNKNOWN;
    if (op->result_count == 1) return ANNEAL_OK;
    result[1] = result[0];
    result[1].dtype = an_arg_dtype(op, "output_indices_dtype", AN_INT32);
    return check_index_range(op, result[1].dtype, axis, error);
}

AN_TYPE_RULE(layer_norm) {
    *result = *an_type_of(op, "x");
    bool chosen[AN_MAX_RANK];
    AN_TRY(an_axes_of(op, result->rank, chosen, error));
    an_type normalised = {0};
    for (int i = 0; i < result->rank; i++)
        if (chosen[i]) normalised.dims[normalised.rank++] = result->dims[i];
    AN_TRY(an_expect_sizes(op, "gamma", normalised, error));
    return an_expect_sizes(op, "beta", normalised, error);
}

AN_TYPE_RULE(channel_norm) {
    static const char *const vectors[] = {"mean", "variance", "gamma", "beta"};
    *result = *an_type_of(op, "x");
    AN_TRY(an_expect(result->rank >= 3, op, "x", "a batch, channels and at least one more axis", error));
    for (size_t i = 0; i < AN_COUNT(vectors); i++)
        AN_TRY(an_expect_sizes(op, vectors[i], AN_TENSOR(AN_FP32, result->dims[1]), error));
    return ANNEAL_OK;
}

AN_TYPE_RULE(l2_norm) {
    *result = *an_type_of(op, "x");
    return an_expect(result->rank >= 3, op, "x", "a rank of 3 or more", error);
}
