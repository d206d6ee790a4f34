#include "mil/port/down.h"

#include "ir/geometry.h"
#include "ir/to_matmul.h"
#include "mil/blobs.h"
#include "mil/opset.h"
#include "mil/port/constants.h"
#include "mil/port/operands.h"

/* ---- ios18 ---- */

/* The positions `from` to `to` on one axis. */
static an_value *cut(an_builder *b, an_value *x, int axis, int64_t from, int64_t to) {
    if (!x || to == from) return NULL;
    if (to - from == x->type.dims[axis]) return x;
    int64_t begin[AN_MAX_RANK] = {0}, size[AN_MAX_RANK] = {-1, -1, -1, -1, -1, -1, -1, -1};
    begin[axis] = from;
    size[axis] = to - from;
    an_value *first = an_ints(b, begin, (size_t)x->type.rank), *count = an_ints(b, size, (size_t)x->type.rank);
    return AN_EMIT(b, AN_OP_SLICE_BY_SIZE, {"begin", first}, {"size", count}, {"x", x});
}

/* On each axis in turn: what lies before the slice, the slice with the later axes dealt with, and what lies after. */
static an_value *patch(an_builder *b, an_value *x, an_value *update, const an_slice *slice, int axis) {
    if (!x || axis == x->type.rank) return update;
    int64_t start = slice->start[axis], end = start + slice->count[axis];
    an_value *middle = patch(b, cut(b, x, axis, start, end), update, slice, axis + 1);
    an_value *before = cut(b, x, axis, 0, start), *after = cut(b, x, axis, end, x->type.dims[axis]);
    if (!before && !after) return middle;
    an_value *along = an_int(b, axis), *no = an_bool(b, false);
    return AN_EMIT(b, AN_OP_CONCAT, {"axis", along}, {"interleave", no}, {"values", before}, {"values", middle},
                   {"values", after});
}

static an_value *slice_update(an_builder *b, const an_op *op) {
    an_value *x = an_op_arg(op, "x"), *update = an_op_arg(op, "update");
    an_slice slice;
    if (!an_type_is_fixed(&x->type) || an_slice_of(op, &slice, NULL) != ANNEAL_OK) return NULL;
    for (int i = 0; i < x->type.rank; i++) {
        if (slice.count[i] == 0) return x;
        if (slice.start[i] < 0 || slice.count[i] < 0 || (slice.count[i] > 1 && slice.step[i] != 1)) return NULL;
    }
    if (update->type.rank != x->type.rank)
        update = AN_EMIT(b, AN_OP_RESHAPE, {"shape", an_ints(b, slice.count, (size_t)x->type.rank)}, {"x", update});
    return patch(b, x, update, &slice, 0);
}

bool an_port_ios18_op(an_builder *b, an_op *op, void *user) {
    (void)user;
    an_value *lowered = NULL;
    if (op->kind == AN_OP_SLICE_UPDATE) lowered = slice_update(b, op);
    if (op->kind == AN_OP_SCALED_DOT_PRODUCT_ATTENTION)
        lowered = an_dot_attention_to_matmul(b, op, op->results->type.dtype);
    if (lowered) an_define(b, op->results, lowered);
    return lowered != NULL;
}

/* ---- ios17 ---- */

/* The scale or the zero point, as floats that broadcast against the input. */
static an_value *parameter(an_builder *b, const an_op *op, const char *name, an_dtype dtype) {
    an_value *value = an_op_arg(op, name);
    int rank = op->results->type.rank, axis = 0;
    if (value && value->type.dtype != dtype)
        value = an_value_is_constant(value) ? an_port_convert(b, value, dtype) : an_cast(b, value, dtype);
    if (value && value->type.rank && an_axis_of(op, "axis", 0, rank, &axis, &b->error) != ANNEAL_OK) return NULL;
    return an_port_along_axis(b, value, axis, rank);
}

/* The result becomes int32, as every short integer does. */
static an_value *quantize(an_builder *b, const an_op *op) {
    an_value *x = an_op_arg(op, "input");
    an_dtype floats = x->type.dtype, integers = an_arg_dtype(op, "output_dtype", AN_INT8);
    an_value *zero = parameter(b, op, "zero_point", floats);
    x = AN_BINARY(b, REAL_DIV, x, parameter(b, op, "scale", floats));
    x = AN_EMIT(b, AN_OP_ROUND, {"x", x});
    if (zero) x = AN_BINARY(b, ADD, x, zero);
    an_value *least = an_scalar(b, floats, an_dtype_least(integers));
    an_value *most = an_scalar(b, floats, an_dtype_most(integers));
    return an_cast(b, AN_EMIT(b, AN_OP_CLIP, {"alpha", least}, {"beta", most}, {"x", x}), AN_INT32);
}

static an_value *dequantize(an_builder *b, const an_op *op) {
    an_value *x = an_op_arg(op, "input"), *scale = an_op_arg(op, "scale"), *zero = an_op_arg(op, "zero_point");
    an_dtype floats = scale->type.dtype;
    if (an_value_data(x) && x->type.rank && an_value_data(scale) && (!zero || an_value_data(zero))) {
        an_value *axis = an_int(b, (int32_t)an_arg_number(op, "axis", 0));
        return AN_EMIT(b, AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE, {"axis", axis}, {"quantized_data", x}, {"scale", scale},
                       {"zero_point", zero ? zero : an_scalar(b, x->type.dtype, 0)});
    }
    x = an_value_is_constant(x) ? an_port_convert(b, x, floats) : an_cast(b, x, floats);
    if (zero) x = AN_BINARY(b, SUB, x, parameter(b, op, "zero_point", floats));
    return AN_BINARY(b, MUL, x, parameter(b, op, "scale", floats));
}

static an_value *separate_bias(an_builder *b, an_op *op) {
    an_value *bias = an_op_arg(op, "bias");
    if (!bias || an_value_is_constant(bias)) return NULL;
    an_port_drop_arg(op, "bias");
    const an_type *type = &op->results->type;
    an_value *product = an_emit_like(b, op, type);
    return AN_BINARY(b, ADD, product, an_port_along_axis(b, an_cast(b, bias, type->dtype), 1, type->rank));
}

/* A 0 in a shape copies one of x's sizes. From ios17 on the axes are matched from the right, which matters if the
 * ranks differ, so the sizes are then written out. */
static void spell_out_shape(an_builder *b, an_op *op) {
    const an_value *shape = an_op_arg(op, "shape");
    if (!an_value_known(shape)) return;
    an_type type = op->results->type;
    bool has_zero = false;
    for (int i = 0; i < type.rank; i++) has_zero |= an_value_number(shape, (size_t)i) == 0;
    if (!has_zero || type.rank == an_op_arg(op, "x")->type.rank) return;
    for (int i = 0; i < type.rank; i++)
        if (type.dims[i] < 0) type.dims[i] = -1;
    an_port_set_arg(op, "shape", an_ints(b, type.dims, (size_t)type.rank));
}

bool an_port_ios17_op(an_builder *b, an_op *op, void *user) {
    (void)user;
    an_value *lowered = NULL;
    an_port_drop_arg(op, "validate_indices");
    an_port_drop_arg(op, "output_indices_dtype");
    if (op->kind == AN_OP_REDUCE_ARGMAX || op->kind == AN_OP_REDUCE_ARGMIN) an_port_drop_arg(op, "output_dtype");
    if (op->kind == AN_OP_RESHAPE) spell_out_shape(b, op);
    if (op->kind == AN_OP_QUANTIZE) lowered = quantize(b, op);
    if (op->kind == AN_OP_DEQUANTIZE) lowered = dequantize(b, op);
    if (op->kind == AN_OP_CONV || op->kind == AN_OP_CONV_TRANSPOSE) lowered = separate_bias(b, op);
    if (lowered) an_define(b, op->results, lowered);
    return lowered != NULL;
}

/* ---- Types ---- */

/* An int32 brought into the range of a shorter type, as that would wrap it. */
static an_value *wrap(an_builder *b, an_value *x, an_dtype dtype) {
    int32_t least = (int32_t)an_dtype_least(dtype);
    an_value *size = an_int(b, 1 << an_dtype_bits(dtype));
    an_value *turns = AN_BINARY(b, FLOOR_DIV, least ? AN_BINARY(b, SUB, x, an_int(b, least)) : x, size);
    return AN_BINARY(b, SUB, x, AN_BINARY(b, MUL, turns, size));
}

/* Every short integer that is computed becomes an int32 of the same value. */
bool an_port_integers(an_builder *b, an_op *op, void *user) {
    (void)user;
    if (op->kind == AN_OP_CONST || op->kind == AN_OP_OTHER || an_op_is(op->kind, AN_CONSTEXPR)) return false;
    for (an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        an_value *wide = an_dtype_is_short(arg->value->type.dtype) && an_value_is_constant(arg->value)
                             ? an_port_convert(b, arg->value, AN_INT32)
                             : NULL;
        if (wide) arg->value = wide;
    }
    an_dtype dtype = op->result_count ? op->results->type.dtype : AN_INT32;
    for (size_t i = 0; i < op->result_count; i++)
        if (an_dtype_is_short(op->results[i].type.dtype)) op->results[i].type.dtype = AN_INT32;
    bool may_wrap = an_is_among(an_op_name(op),
                                "cast add sub mul pow square abs real_div floor_div reduce_sum reduce_l2_norm cumsum");
    if (!an_dtype_is_short(dtype) || !may_wrap) return false;
    an_value *wide =
        op->kind == AN_OP_CAST ? an_cast(b, an_op_arg(op, "x"), AN_INT32) : an_emit_like(b, op, &op->results->type);
    an_define(b, op->results, wrap(b, wide, dtype));
    return true;
}

static an_value *widen(an_builder *b, an_value *value) {
    const an_data *data = an_value_data(value);
    if (data && data->blob.path)
        return AN_EMIT(b, AN_OP_CONSTEXPR_CAST, {"output_dtype", an_string(b, "fp32")}, {"source_val", value});
    return an_value_is_constant(value) ? an_port_convert(b, value, AN_FP32) : an_cast(b, value, AN_FP32);
}

static bool is_setting(const an_op *op, const an_arg *arg) {
    const an_param *param = an_op_param(op->kind, arg->name);
    return param && param->flags & AN_SETTING;
}

/* Widening loses nothing, so an operation on two float types is done in fp32. A constant blob of integers is spelled
 * out here too, now that all its users are known. */
bool an_port_floats(an_builder *b, an_op *op, void *user) {
    (void)user;
    if (op->kind == AN_OP_CONST && (op->data.bytes || op->data.file) && an_blob_opset(op->results->type.dtype) > 16)
        op->data.blob = (an_blob){0};
    if (op->blocks || !an_op_needs_one_float_type(op)) return false;
    for (an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        if (arg->value->type.dtype != AN_FP16) continue;
        an_value *wide = is_setting(op, arg) ? an_port_convert(b, arg->value, AN_FP32) : widen(b, arg->value);
        if (wide) arg->value = wide;
    }
    an_type *types = an_builder_alloc(b, op->result_count * sizeof *types);
    for (size_t i = 0; types && i < op->result_count; i++) {
        types[i] = op->results[i].type;
        if (types[i].dtype == AN_FP16) types[i].dtype = AN_FP32;
    }
    an_value *results = types ? an_emit_like(b, op, types) : NULL;
    for (size_t i = 0; results && i < op->result_count; i++)
        an_define(b, &op->results[i], an_cast(b, &results[i], op->results[i].type.dtype));
    return true;
}
