#include "ir/decompose.h"

#include <stdlib.h>

#include "base/assert.h"
#include "ir/builder.h"
#include "ir/expand.h"

static an_value *fp32_arg(an_builder *b, const an_op *op, const char *name) {
    return an_cast(b, an_op_arg(op, name), AN_FP32);
}

static an_value *reshape(an_builder *b, an_value *x, an_value *shape) {
    return AN_EMIT(b, AN_OP_RESHAPE, {"shape", shape}, {"x", x});
}

static an_value *transpose(an_builder *b, an_value *x, an_value *perm) {
    return AN_EMIT(b, AN_OP_TRANSPOSE, {"perm", perm}, {"x", x});
}

static an_value *expand_dims(an_builder *b, an_value *x, an_value *axes) {
    return AN_EMIT(b, AN_OP_EXPAND_DIMS, {"axes", axes}, {"x", x});
}

/* The vector, which fails unless it is as long as that axis of `other`. The composite's type rule says so too, but it
 * is gone by the time that a "?" is known, and the parts alone would broadcast a vector of one. */
static an_value *as_long_as(an_builder *b, an_value *vector, an_value *other, int axis) {
    if (!vector || (vector->type.dims[0] != AN_UNKNOWN && other->type.dims[axis] != AN_UNKNOWN)) return vector;
    an_value *length = an_axis_size(b, other, axis);
    return reshape(b, vector, expand_dims(b, length, AN_INTS(b, 0)));
}

/* The two halves of an axis, as an array. */
static an_value *halves(an_builder *b, an_value *x, int32_t axis) {
    an_value *which = an_int(b, axis);
    an_value *two = an_int(b, 2);
    return AN_EMIT(b, AN_OP_SPLIT, {"axis", which}, {"num_splits", two}, {"x", x});
}

/* x / sqrt(mean(x * x) + epsilon) * gamma */
static an_value *rms_norm(an_builder *b, const an_op *op) {
    an_value *x = fp32_arg(b, op, "x");
    an_value *squares = AN_EMIT(b, AN_OP_SQUARE, {"x", x});
    an_value *last_axis = AN_INTS(b, -1);
    an_value *mean =
        AN_EMIT(b, AN_OP_REDUCE_MEAN, {"axes", last_axis}, {"keep_dims", an_bool(b, true)}, {"x", squares});
    an_value *inverse = AN_EMIT(b, AN_OP_RSQRT, {"epsilon", an_op_arg(op, "epsilon")}, {"x", mean});
    an_value *normed = AN_BINARY(b, MUL, x, inverse);
    an_value *gamma = fp32_arg(b, op, "gamma");
    gamma = as_long_as(b, gamma, an_op_arg(op, "x"), op->results->type.rank - 1);
    return AN_BINARY(b, MUL, normed, gamma);
}

/* (low, high) becomes (low * cos - high * sin, high * cos + low * sin), at the angle position * frequency. */
static an_value *rope(an_builder *b, const an_op *op) {
    an_value *positions = fp32_arg(b, op, "positions");
    positions = as_long_as(b, positions, an_op_arg(op, "x"), 0);
    positions = expand_dims(b, positions, AN_INTS(b, 1, 2));
    an_value *frequencies = an_op_arg(op, "frequencies");
    if (frequencies->type.dims[0] == AN_UNKNOWN)
        frequencies = reshape(b, frequencies, AN_INTS(b, an_op_arg(op, "x")->type.dims[2] / 2));
    an_value *angles = AN_BINARY(b, MUL, positions, frequencies);
    an_value *cos = AN_BINARY(b, MUL, AN_EMIT(b, AN_OP_COS, {"x", angles}), an_op_arg(op, "scale"));
    an_value *sin = AN_BINARY(b, MUL, AN_EMIT(b, AN_OP_SIN, {"x", angles}), an_op_arg(op, "scale"));
    an_value *x = halves(b, fp32_arg(b, op, "x"), -1);
    if (!x) return NULL;
    an_value *low = AN_BINARY(b, MUL, &x[0], cos);
    low = AN_BINARY(b, SUB, low, AN_BINARY(b, MUL, &x[1], sin));
    an_value *high = AN_BINARY(b, MUL, &x[1], cos);
    high = AN_BINARY(b, ADD, high, AN_BINARY(b, MUL, &x[0], sin));
    return AN_EMIT(b, AN_OP_CONCAT, {"axis", an_int(b, -1)}, {"values", low}, {"values", high});
}

/* In the operands' own type: these are the two operations that an_pass_fuse joined. */
static an_value *swiglu(an_builder *b, const an_op *op) {
    an_value *gate = AN_EMIT(b, AN_OP_SILU, {"x", an_op_arg(op, "gate")});
    return AN_BINARY(b, MUL, gate, an_op_arg(op, "up"));
}

/* ---- Attention ---- */

/* The step's keys and values, as fp16 [T, 2, Hk, D]. A token that cannot see a value still weighs it by zero, so one
 * that overflows is stored as zero. Its key becomes NaN instead, which fails only the tokens that do see it. */
static an_value *fresh_rows(an_builder *b, const an_op *op) {
    an_value *value = an_cast(b, an_op_arg(op, "value"), AN_FP16);
    an_value *zero = an_scalar(b, AN_FP16, 0);
    an_value *zero_or_nan = AN_BINARY(b, MUL, value, zero);
    an_value *finite = AN_BINARY(b, EQUAL, zero_or_nan, zero);
    value = AN_EMIT(b, AN_OP_SELECT, {"a", value}, {"b", zero}, {"cond", finite});
    an_value *key = an_cast(b, an_op_arg(op, "key"), AN_FP16);
    key = AN_EMIT(b, AN_OP_SELECT, {"a", key}, {"b", zero_or_nan}, {"cond", finite});
    return AN_EMIT(b, AN_OP_STACK, {"axis", an_int(b, 1)}, {"values", key}, {"values", value});
}

/* The cache [S, 2, Hk, D] with the step's keys and values in it. `offsets` [T, S] is each token's position less each
 * slot's, so it is 0 where a token goes. */
static an_value *update_cache(an_builder *b, const an_op *op, an_value *offsets) {
    an_value *fresh = fresh_rows(b, op);
    an_value *zero = an_int(b, 0);
    an_value *hits = an_cast(b, AN_BINARY(b, EQUAL, offsets, zero), AN_FP32);
    an_value *writer = AN_EMIT(b, AN_OP_REDUCE_ARGMAX, {"axis", zero}, {"x", hits});
    an_value *written = AN_EMIT(b, AN_OP_REDUCE_MAX, {"axes", AN_INTS(b, 0)}, {"x", hits});
    written = an_cast(b, written, AN_BOOL);
    written = expand_dims(b, written, AN_INTS(b, 1, 2, 3));
    an_value *placed = AN_EMIT(b, AN_OP_GATHER, {"axis", zero}, {"indices", writer}, {"x", fresh});
    an_value *old = AN_EMIT(b, AN_OP_READ_STATE, {"input", an_op_arg(op, "cache")});
    an_value *cache = AN_EMIT(b, AN_OP_SELECT, {"a", placed}, {"b", old}, {"cond", written});
    (void)AN_EMIT(b, AN_OP_WRITE_STATE, {"data", cache}, {"input", an_op_arg(op, "cache")});
    return cache;
}

static an_value *position_offsets(an_builder *b, const an_op *op) {
    an_value *zero = an_int(b, 0);
    an_value *one = an_int(b, 1);
    an_value *size = an_int(b, (int32_t)an_op_arg(op, "cache")->type.dims[0]);
    an_value *slots = AN_EMIT(b, AN_OP_RANGE_1D, {"end", size}, {"start", zero}, {"step", one});
    an_value *positions = as_long_as(b, an_op_arg(op, "positions"), an_op_arg(op, "query"), 0);
    positions = as_long_as(b, positions, an_op_arg(op, "key"), 0);
    positions = as_long_as(b, positions, an_op_arg(op, "value"), 0);
    /* This gives the positions back, and fails for one that lies outside the cache. */
    an_value *checked = an_bool(b, true);
    positions =
        AN_EMIT(b, AN_OP_GATHER, {"axis", zero}, {"indices", positions}, {"validate_indices", checked}, {"x", slots});
    positions = expand_dims(b, positions, AN_INTS(b, 1));
    return AN_BINARY(b, SUB, positions, slots);
}

static an_value *causal_mask(an_builder *b, const an_type *cache, an_value *offsets) {
    an_value *visible = AN_BINARY(b, GREATER_EQUAL, offsets, an_int(b, 0));
    if (cache->state_kind != AN_STATE_WINDOW) return visible;
    an_value *recent = AN_BINARY(b, LESS, offsets, an_int(b, cache->window));
    return AN_BINARY(b, LOGICAL_AND, visible, recent);
}

static an_value *attention(an_builder *b, const an_op *op) {
    const an_type *type = &an_op_arg(op, "cache")->type;
    if (!an_type_is_fixed(type)) {
        an_error_set(&b->error, ANNEAL_UNSUPPORTED, "%.80s: attention's parts need a cache of a fixed size, not %s",
                     op->results->name, an_type_format(type).text);
        return NULL;
    }
    int64_t heads = an_op_arg(op, "query")->type.dims[1];
    int64_t kv_heads = type->dims[2];
    int64_t size = type->dims[3];
    an_value *offsets = position_offsets(b, op);
    an_value *cache = an_cast(b, update_cache(b, op, offsets), AN_FP32);
    cache = transpose(b, cache, AN_INTS(b, 2, 1, 0, 3));
    an_value *kv = halves(b, cache, 1); /* each [Hk, 1, S, D] */
    if (!kv) return NULL;

    an_value *query = AN_BINARY(b, MUL, fp32_arg(b, op, "query"), an_op_arg(op, "scale"));
    query = reshape(b, query, AN_INTS(b, -1, kv_heads, heads / kv_heads, size));
    query = transpose(b, query, AN_INTS(b, 1, 2, 0, 3)); /* [Hk, Hq / Hk, T, D] */
    an_value *scores = AN_EMIT(b, AN_OP_MATMUL, {"transpose_y", an_bool(b, true)}, {"x", query}, {"y", &kv[0]});
    an_value *visible = causal_mask(b, type, offsets);
    scores = AN_EMIT(b, AN_OP_SELECT, {"a", scores}, {"b", an_float(b, -INFINITY)}, {"cond", visible});
    an_value *weights = AN_EMIT(b, AN_OP_SOFTMAX, {"axis", an_int(b, -1)}, {"x", scores});
    an_value *mixed = AN_BINARY(b, MATMUL, weights, &kv[1]);
    mixed = transpose(b, mixed, AN_INTS(b, 2, 0, 1, 3));
    return reshape(b, mixed, AN_INTS(b, -1, heads, size));
}

/* ---- Quantised constants ---- */

/* MIL computes on no integer that is narrower than a byte. */
static an_value *codes_as_bytes(an_builder *b, an_value *codes) {
    if (codes->type.dtype == AN_UINT8 || an_builder_failed(b)) return codes;
    void *packed;
    if (an_value_load(codes, b->func->program->bounds, &packed, &b->error) != ANNEAL_OK) return NULL;
    size_t count = (size_t)an_type_elements(&codes->type, 0);
    uint8_t *bytes = an_builder_alloc(b, count);
    if (bytes)
        for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)an_element_get(codes->type.dtype, packed, i);
    free(packed);
    an_type type = codes->type;
    type.dtype = AN_UINT8;
    return an_const(b, NULL, type, (an_data){.bytes = bytes});
}

static an_value *scale_bias(an_builder *b, const an_op *op) {
    const int64_t *dims = op->results->type.dims;
    int64_t groups = an_op_arg(op, "scale")->type.dims[1];
    an_value *codes = an_cast(b, codes_as_bytes(b, an_op_arg(op, "data")), AN_FP32);
    codes = reshape(b, codes, AN_INTS(b, dims[0], groups, dims[1] / groups));
    an_value *last_axis = AN_INTS(b, 2);
    an_value *scale = expand_dims(b, fp32_arg(b, op, "scale"), last_axis);
    an_value *bias = expand_dims(b, fp32_arg(b, op, "bias"), last_axis);
    an_value *weights = AN_BINARY(b, ADD, AN_BINARY(b, MUL, codes, scale), bias);
    return reshape(b, weights, AN_INTS(b, dims[0], dims[1]));
}

/* ---- The pass ---- */

static an_value *(*const DECOMPOSITIONS[AN_OP_COUNT])(an_builder *b, const an_op *op) = {
    [AN_OP_ATTENTION] = attention,   [AN_OP_RMS_NORM] = rms_norm, [AN_OP_ROPE] = rope,
    [AN_OP_SCALE_BIAS] = scale_bias, [AN_OP_SWIGLU] = swiglu,
};

typedef struct {
    an_keeps_fn keeps;
    const void *user;
} choice;

static bool decompose(an_builder *b, an_op *op, void *user) {
    const choice *c = user;
    if (!an_op_is(op->kind, AN_COMPOSITE)) return false;
    if (c->keeps && c->keeps(op, c->user)) return false;
    AN_ASSERT(DECOMPOSITIONS[op->kind] && op->result_count == 1);
    an_value *result = DECOMPOSITIONS[op->kind](b, op);
    an_define(b, op->results, an_cast(b, result, op->results->type.dtype));
    return true;
}

an_code an_decompose(an_func *func, an_keeps_fn keeps, const void *user, an_error *error) {
    return an_rewrite(func, decompose, &(choice){keeps, user}, error);
}
