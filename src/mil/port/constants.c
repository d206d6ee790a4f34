#include "mil/port/constants.h"

#include "base/watch.h"
#include "ir/expand.h"

static void *load(an_builder *b, const an_value *constant) {
    void *bytes = an_builder_alloc(b, an_type_bytes(&constant->type) + 1);
    return bytes && an_value_expand(constant, b->func->program->bounds, bytes, &b->error) == ANNEAL_OK ? bytes : NULL;
}

an_value *an_port_convert(an_builder *b, const an_value *constant, an_dtype dtype) {
    an_type type = constant->type;
    type.dtype = dtype;
    void *from = load(b, constant);
    void *to = dtype == constant->type.dtype ? from : an_builder_alloc(b, an_type_bytes(&type) + 1);
    an_pace pace = {.watch = b->func->program->bounds.watch};
    size_t count = from && to && to != from ? (size_t)an_type_elements(&type, 0) : 0;
    for (size_t i = 0; i < count && !an_stops_at(pace, i); i++)
        an_element_set(dtype, to, i, an_element_get(constant->type.dtype, from, i));
    return an_const(b, NULL, type, (an_data){.bytes = to});
}

/* The same bytes under another type. A blob stays one if its element type does, since its record holds no shape. */
static an_value *retype(an_builder *b, const an_value *constant, an_type type) {
    const an_data *data = an_value_data(constant);
    an_value *twin = an_const(
        b, NULL, type, data && type.dtype == constant->type.dtype ? *data : (an_data){.bytes = load(b, constant)});
    if (twin) twin->op->is_inline = true;
    return twin;
}

static an_value *as_bytes(an_builder *b, const an_value *constant) {
    return retype(b, constant, AN_TENSOR(AN_UINT8, (int64_t)an_type_bytes(&constant->type)));
}

static an_value *old_shape(an_builder *b, const an_type *type) {
    uint32_t sizes[AN_MAX_RANK];
    for (int i = 0; i < type->rank; i++) sizes[i] = (uint32_t)type->dims[i];
    return an_literal(b, AN_TENSOR(AN_UINT32, type->rank), sizes);
}

static an_value *to_affine(an_builder *b, const an_op *op) {
    const an_value *data = an_op_arg(op, "data"), *scale = an_op_arg(op, "scale"), *offset = an_op_arg(op, "offset");
    int64_t count = an_type_elements(&scale->type, 0);
    int axis = 0;
    while (axis < data->type.rank - 1 && count > 1 && scale->type.dims[axis] == 1) axis++;
    if (an_dtype_bits(data->type.dtype) != 8 || !data->type.rank ||
        (offset && offset->type.dtype != data->type.dtype) ||
        (count > 1 && (scale->type.dims[axis] != count || data->type.dims[axis] != count)))
        return NULL;
    int rank = count > 1 ? 1 : 0;
    an_type scales = {.dtype = scale->type.dtype, .rank = rank, .dims = {count}};
    an_type zeros = {.dtype = data->type.dtype, .rank = rank, .dims = {count}};
    an_value *zero = offset ? retype(b, offset, zeros) : an_scalar(b, zeros.dtype, 0);
    an_value *along = an_int(b, axis), *codes = retype(b, data, data->type);
    return AN_EMIT(b, AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE, {"axis", along}, {"quantized_data", codes},
                   {"scale", retype(b, scale, scales)}, {"zero_point", zero});
}

static an_value *to_old_table(an_builder *b, const an_op *op) {
    const an_value *indices = an_op_arg(op, "indices"), *lut = an_op_arg(op, "lut");
    int64_t entries = 1 << an_dtype_bits(indices->type.dtype);
    if (entries == 8 || an_type_elements(&lut->type, 0) != entries) return NULL;
    an_value *packed = as_bytes(b, indices), *table = retype(b, lut, AN_TENSOR(lut->type.dtype, entries));
    return AN_EMIT(b, AN_OP_CONSTEXPR_LUT_TO_DENSE, {"indices", packed}, {"lut", table},
                   {"shape", old_shape(b, &op->results->type)});
}

static an_value *to_old_sparse(an_builder *b, const an_op *op) {
    const an_value *data = an_op_arg(op, "nonzero_data");
    if (an_dtype_bits(data->type.dtype) < 8) return NULL;
    an_value *mask = as_bytes(b, an_op_arg(op, "mask")), *kept = retype(b, data, data->type);
    return AN_EMIT(b, AN_OP_CONSTEXPR_SPARSE_TO_DENSE, {"mask", mask}, {"nonzero_data", kept},
                   {"shape", old_shape(b, &op->results->type)});
}

/* The two-result forms only feed other constexpr operations, which read through them. They are left to be pruned. */
bool an_port_old_constant(an_builder *b, an_op *op, void *user) {
    (void)user;
    an_value *lowered;
    if (op->kind == AN_OP_CONSTEXPR_BLOCKWISE_SHIFT_SCALE)
        lowered = to_affine(b, op);
    else if (op->kind == AN_OP_CONSTEXPR_LUT_TO_DENSE && !an_op_arg(op, "shape"))
        lowered = to_old_table(b, op);
    else if (op->kind == AN_OP_CONSTEXPR_SPARSE_TO_DENSE && !an_op_arg(op, "shape"))
        lowered = to_old_sparse(b, op);
    else
        return false;
    an_define(b, op->results, lowered ? lowered : an_port_convert(b, op->results, op->results->type.dtype));
    return true;
}

static an_value *to_new_table(an_builder *b, const an_op *op) {
    const an_value *lut = an_op_arg(op, "lut");
    an_type indices = op->results->type;
    an_type table = {.dtype = lut->type.dtype, .rank = indices.rank + 2, .dims = {1, 1, 1, 1, 1, 1, 1, 1}};
    if (table.rank > AN_MAX_RANK) return an_port_convert(b, op->results, table.dtype);
    indices.dtype = an_dtype_of_codes(lut->type.dims[0]);
    table.dims[indices.rank] = lut->type.dims[0];
    an_value *codes = retype(b, an_op_arg(op, "indices"), indices);
    return AN_EMIT(b, AN_OP_CONSTEXPR_LUT_TO_DENSE, {"indices", codes}, {"lut", retype(b, lut, table)});
}

static an_value *to_new_sparse(an_builder *b, const an_op *op) {
    an_type mask = op->results->type;
    mask.dtype = AN_UINT1;
    return AN_EMIT(b, AN_OP_CONSTEXPR_SPARSE_TO_DENSE, {"mask", retype(b, an_op_arg(op, "mask"), mask)},
                   {"nonzero_data", an_op_arg(op, "nonzero_data")});
}

bool an_port_new_constant(an_builder *b, an_op *op, void *user) {
    (void)user;
    if (!an_op_is(op->kind, AN_CONSTEXPR) || !an_op_arg(op, "shape")) return false;
    an_define(b, op->results, op->kind == AN_OP_CONSTEXPR_LUT_TO_DENSE ? to_new_table(b, op) : to_new_sparse(b, op));
    return true;
}
