/* constants.c: type rules for constants and their compressed forms. Every operand here has fixed sizes. */
#include "ir/rules/rules.h"

AN_TYPE_RULE(const) {
    *result = op->results[0].type;
    if (!an_type_is_fixed(result) || result->state)
        return an_fail(error, ANNEAL_INVALID, "%s has no fixed size", an_type_format(result).text);
    if (op->data.bytes || op->data.file || op->data.blob.path) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "it has no data");
}

AN_TYPE_RULE(affine) {
    *result = *an_type_of(op, "quantized_data");
    result->dtype = an_type_of(op, "scale")->dtype;
    AN_TRY(an_expect_per_axis(op, "scale", result, error));
    return an_expect_per_axis(op, "zero_point", result, error);
}

/* That the first sizes of the argument cut `whole` into equal blocks, and that `more` axes follow them. */
static an_code expect_blocks(const an_op *op, const char *name, const an_type *whole, int more, an_error *error) {
    const an_type *type = an_type_of(op, name);
    bool divides = type->rank == whole->rank + more;
    for (int i = 0; divides && i < whole->rank; i++) divides = type->dims[i] > 0 && whole->dims[i] % type->dims[i] == 0;
    if (divides) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s is %s, expected rank %d and sizes that divide those of %s", name,
                   an_type_format(type).text, whole->rank + more, an_type_format(whole).text);
}

static an_code check_shift_scale(const an_op *op, const an_type *whole, an_error *error) {
    AN_TRY(expect_blocks(op, "scale", whole, 0, error));
    return an_expect_sizes(op, "offset", *an_type_of(op, "scale"), error);
}

AN_TYPE_RULE(blockwise) {
    *result = *an_type_of(op, "data");
    result->dtype = an_type_of(op, "scale")->dtype;
    return check_shift_scale(op, result, error);
}

AN_TYPE_RULE(widen) {
    *result = *an_type_of(op, "source_val");
    result->dtype = AN_FP32;
    return ANNEAL_OK;
}

/* The ios16 forms hold a stream of `bits` an element in bytes, and give the shape apart. */
static an_code packed_result(const an_op *op, const char *packed, size_t bits, an_type *result, an_error *error) {
    int64_t rank = an_type_of(op, "shape")->dims[0];
    if (rank > AN_MAX_RANK) return an_expect(false, op, "shape", "at most 8 sizes", error);
    result->rank = (int)rank;
    AN_TRY(an_numbers_of(op, "shape", result->rank, 0, 0, result->dims, error));
    if (!an_type_fits(result)) return an_fail(error, ANNEAL_LIMIT, "%s is too large", an_type_format(result).text);
    an_type bytes = AN_TENSOR(AN_UINT8, (int64_t)an_ceil_div((size_t)an_type_elements(result, 0) * bits, 8));
    return an_expect(an_type_equal(an_type_of(op, packed), &bytes), op, packed, an_type_format(&bytes).text, error);
}

/* An ios18 table is [groups on each axis..., 2^bits, V]. `whole` grows by V along the vector axis. */
static an_code check_table(const an_op *op, an_dtype indices, an_type *whole, an_error *error) {
    const an_type *lut = an_type_of(op, "lut");
    AN_TRY(expect_blocks(op, "lut", whole, 2, error));
    AN_TRY(an_expect(lut->dims[whole->rank] == 1 << an_dtype_bits(indices) && an_last_dim(lut) > 0, op, "lut",
                     "an entry for each value that an index can have", error));
    if (an_last_dim(lut) == 1) return ANNEAL_OK;
    if (!an_op_arg(op, "vector_axis")) return an_fail(error, ANNEAL_INVALID, "a table of vectors needs vector_axis");
    int axis;
    AN_TRY(an_axis_of(op, "vector_axis", 0, whole->rank, &axis, error));
    whole->dims[axis] *= an_last_dim(lut);
    return ANNEAL_OK;
}

AN_TYPE_RULE(lut_to_dense) {
    const an_type *lut = an_type_of(op, "lut"), *indices = an_type_of(op, "indices");
    *result = *indices;
    result->dtype = lut->dtype;
    if (!an_op_arg(op, "shape")) return check_table(op, indices->dtype, result, error);
    int64_t entries = lut->rank == 1 ? lut->dims[0] : 0;
    bool known = entries == 2 || entries == 4 || entries == 16 || entries == 64 || entries == 256;
    if (!known) return an_expect(false, op, "lut", "a vector of 2, 4, 16, 64 or 256 entries", error);
    return packed_result(op, "indices", (size_t)__builtin_ctzll((uint64_t)entries), result, error);
}

AN_TYPE_RULE(lut_to_sparse) {
    const an_type *lut = an_type_of(op, "lut"), *indices = an_type_of(op, "indices_nonzero_data");
    result[0] = *an_type_of(op, "indices_mask");
    AN_TRY(check_table(op, indices->dtype, &result[0], error));
    result[1] = AN_TENSOR(lut->dtype, indices->dims[0] * an_last_dim(lut));
    return ANNEAL_OK;
}

AN_TYPE_RULE(sparse_blockwise) {
    result[0] = *an_type_of(op, "data_mask");
    result[1] = AN_TENSOR(an_type_of(op, "scale")->dtype, an_type_of(op, "nonzero_data")->dims[0]);
    return check_shift_scale(op, &result[0], error);
}

AN_TYPE_RULE(sparse_to_dense) {
    *result = *an_type_of(op, "mask");
    result->dtype = an_type_of(op, "nonzero_data")->dtype;
    if (an_op_arg(op, "shape")) return packed_result(op, "mask", 1, result, error);
    return an_expect(an_type_of(op, "mask")->dtype == AN_UINT1, op, "mask", "uint1, since there is no shape", error);
}
