/* ops.c: each operation's arguments and type rule. */
#include "ir/ops.h"

#include <string.h>

#include "ir/ir.h"

static const an_type *type_of(const an_op *op, const char *name) { return &an_op_arg(op, name)->type; }
static int64_t last_dim(const an_type *type) { return type->dims[type->rank - 1]; }
static bool is_float(const an_type *type, int rank) { return an_dtype_is_float(type->dtype) && type->rank == rank; }
static bool is_vector(const an_type *type, int64_t size) { return is_float(type, 1) && type->dims[0] == size; }

static an_code expect(bool holds, const an_op *op, const char *name, const char *wanted, an_error *error) {
    if (holds) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s is %s, expected %s", name, an_type_format(type_of(op, name)).text,
                   wanted);
}

static an_code expect_float_tensor(const an_op *op, const char *name, an_error *error) {
    const an_type *type = type_of(op, name);
    return expect(an_dtype_is_float(type->dtype) && type->rank > 0, op, name, "a float tensor", error);
}

static an_code expect_number(const an_op *op, const char *name, an_error *error) {
    bool holds = an_value_literal(an_op_arg(op, name), AN_FP32) && type_of(op, name)->rank == 0;
    return expect(holds, op, name, "an fp32 constant", error);
}

static an_code infer_const(const an_op *op, an_type *result, an_error *error) {
    *result = op->results[0].type;
    if (an_type_elements(result, 0) < 0)
        return an_fail(error, ANNEAL_INVALID, "%s has no fixed size", an_type_format(result).text);
    return op->data.bytes || op->data.file ? ANNEAL_OK : an_fail(error, ANNEAL_INVALID, "it has no data");
}

static an_code infer_unary(const an_op *op, an_type *result, an_error *error) {
    *result = *type_of(op, "x");
    return expect(an_dtype_is_float(result->dtype), op, "x", "floats", error);
}

static an_code infer_broadcast(const an_op *op, an_type *result, an_error *error) {
    const an_type *x = type_of(op, "x"), *y = type_of(op, "y");
    AN_TRY(expect(x->dtype == y->dtype, op, "y", "x's element type", error));
    const an_type *shorter = x->rank < y->rank ? x : y;
    *result = x->rank < y->rank ? *y : *x;
    for (int i = 0; i < shorter->rank; i++) {
        int64_t *dim = &result->dims[result->rank - shorter->rank + i], other = shorter->dims[i];
        if (*dim == 1) *dim = other;
        AN_TRY(expect(other == *dim || other == 1, op, "y", "a shape that broadcasts with x's", error));
    }
    return ANNEAL_OK;
}

static an_code infer_cast(const an_op *op, an_type *result, an_error *error) {
    const char *name = an_value_literal(an_op_arg(op, "dtype"), AN_STRING);
    AN_TRY(expect(name != NULL, op, "dtype", "a string constant", error));
    *result = *type_of(op, "x");
    for (result->dtype = 0; result->dtype < AN_DTYPE_COUNT; result->dtype++)
        if (result->dtype != AN_STRING && strcmp(name, an_dtype_name(result->dtype)) == 0) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "dtype is \"%s\", expected the name of a number type", name);
}

static an_code infer_gather(const an_op *op, an_type *result, an_error *error) {
    const an_type *x = type_of(op, "x"), *indices = type_of(op, "indices");
    AN_TRY(expect(indices->dtype == AN_INT32, op, "indices", "int32", error));
    AN_TRY(expect(x->rank > 0 && x->rank + indices->rank <= AN_MAX_RANK + 1, op, "x", "a rank that fits", error));
    int axis = 0;
    if (an_op_arg(op, "axis")) {
        const int32_t *given = an_value_literal(an_op_arg(op, "axis"), AN_INT32);
        bool holds = given && type_of(op, "axis")->rank == 0 && *given >= -x->rank && *given < x->rank;
        if (!holds) return expect(false, op, "axis", "an int32 constant within x's rank", error);
        axis = (*given + x->rank) % x->rank;
    }
    *result = (an_type){.dtype = x->dtype};
    for (int i = 0; i < x->rank; i++) {
        if (i != axis) result->dims[result->rank++] = x->dims[i];
        for (int j = 0; i == axis && j < indices->rank; j++) result->dims[result->rank++] = indices->dims[j];
    }
    return ANNEAL_OK;
}

static an_code infer_linear(const an_op *op, an_type *result, an_error *error) {
    const an_type *weight = type_of(op, "weight");
    *result = *type_of(op, "x");
    AN_TRY(expect_float_tensor(op, "x", error));
    AN_TRY(expect(is_float(weight, 2) && weight->dims[1] == last_dim(result), op, "weight",
                  "a float matrix as wide as x", error));
    result->dims[result->rank - 1] = weight->dims[0];
    if (!an_op_arg(op, "bias")) return ANNEAL_OK;
    return expect(is_vector(type_of(op, "bias"), weight->dims[0]), op, "bias", "a float for each output", error);
}

/* A -1 may stand for a leading symbol, provided that the rest of both shapes has the same size. */
static an_code infer_reshape(const an_op *op, an_type *result, an_error *error) {
    const an_type *x = type_of(op, "x"), *shape_type = type_of(op, "shape");
    const int32_t *shape = an_value_literal(an_op_arg(op, "shape"), AN_INT32);
    if (!shape || shape_type->rank != 1 || shape_type->dims[0] > AN_MAX_RANK)
        return expect(false, op, "shape", "a short int32 constant", error);
    *result = (an_type){.dtype = x->dtype, .rank = (int)shape_type->dims[0]};
    int open = -1;
    for (int i = 0; i < result->rank; i++) {
        if (shape[i] == -1 && open < 0) open = i;
        result->dims[i] = i == open ? 1 : shape[i];
    }
    bool symbolic = x->rank > 0 && x->dims[0] < 0;
    int64_t have = an_type_elements(x, symbolic), want = an_type_elements(result, 0);
    bool divides = have >= 0 && want > 0 && have % want == 0;
    if (!divides || (symbolic ? open != 0 || have != want : open < 0 && have != want))
        return expect(false, op, "x", "as many elements as the new shape", error);
    if (open >= 0) result->dims[open] = symbolic ? x->dims[0] : have / want;
    return ANNEAL_OK;
}

static an_code infer_attention(const an_op *op, an_type *result, an_error *error) {
    const an_type *query = type_of(op, "query"), *key = type_of(op, "key"), *cache = type_of(op, "cache");
    AN_TRY(expect(is_float(query, 3), op, "query", "floats [T, heads, size]", error));
    bool grouped = is_float(key, 3) && key->dims[1] > 0 && query->dims[1] > 0 && query->dims[1] % key->dims[1] == 0;
    AN_TRY(expect(grouped && key->dims[0] == query->dims[0] && key->dims[2] == query->dims[2], op, "key",
                  "query's tokens and head size, and a divisor of its heads", error));
    AN_TRY(expect(an_type_equal(key, type_of(op, "value")), op, "value", "key's type", error));
    an_type wanted = AN_TENSOR(AN_FP16, cache->dims[0], 2, key->dims[1], key->dims[2]);
    wanted.state = true;
    AN_TRY(expect(an_type_equal(cache, &wanted), op, "cache", an_type_format(&wanted).text, error));
    *result = *query;
    return expect_number(op, "scale", error);
}

static an_code infer_rms_norm(const an_op *op, an_type *result, an_error *error) {
    *result = *type_of(op, "x");
    AN_TRY(expect_float_tensor(op, "x", error));
    AN_TRY(expect(is_vector(type_of(op, "gamma"), last_dim(result)), op, "gamma", "a vector as wide as x", error));
    return expect_number(op, "epsilon", error);
}

static an_code infer_rope(const an_op *op, an_type *result, an_error *error) {
    *result = *type_of(op, "x");
    AN_TRY(expect(is_float(result, 3) && result->dims[2] > 0 && result->dims[2] % 2 == 0, op, "x",
                  "floats [T, heads, an even size]", error));
    an_type positions = AN_TENSOR(AN_INT32, result->dims[0]), frequencies = AN_TENSOR(AN_FP32, result->dims[2] / 2);
    AN_TRY(
        expect(an_type_equal(type_of(op, "positions"), &positions), op, "positions", "an int32 for each row", error));
    AN_TRY(expect(an_type_equal(type_of(op, "frequencies"), &frequencies), op, "frequencies", "an fp32 for each pair",
                  error));
    return expect_number(op, "scale", error);
}

static an_code infer_scale_bias(const an_op *op, an_type *result, an_error *error) {
    const an_type *data = type_of(op, "data"), *scale = type_of(op, "scale");
    bool narrow = data->dtype == AN_UINT8 || data->dtype >= AN_UINT2;
    AN_TRY(expect(narrow && data->rank == 2, op, "data", "a matrix of unsigned integers of at most 8 bits", error));
    bool grouped = is_float(scale, 2) && scale->dims[0] == data->dims[0] && scale->dims[1] > 0 &&
                   data->dims[1] % scale->dims[1] == 0;
    AN_TRY(expect(grouped, op, "scale", "a float for each group of each row", error));
    *result = *data;
    result->dtype = scale->dtype;
    return expect(an_type_equal(scale, type_of(op, "bias")), op, "bias", "scale's type", error);
}

static an_code infer_swiglu(const an_op *op, an_type *result, an_error *error) {
    *result = *type_of(op, "gate");
    AN_TRY(expect_float_tensor(op, "gate", error));
    return expect(an_type_equal(result, type_of(op, "up")), op, "up", "gate's type", error);
}

static const an_op_info OPS[AN_OP_COUNT] = {
    [AN_OP_CONST] = {"const", {NULL}, 0, 1, false, infer_const},
    [AN_OP_ADD] = {"add", {"x", "y"}, 2, 1, false, infer_broadcast},
    [AN_OP_CAST] = {"cast", {"x", "dtype"}, 2, 1, false, infer_cast},
    [AN_OP_GATHER] = {"gather", {"x", "indices", "axis"}, 2, 1, false, infer_gather},
    [AN_OP_LINEAR] = {"linear", {"x", "weight", "bias"}, 2, 1, false, infer_linear},
    [AN_OP_MUL] = {"mul", {"x", "y"}, 2, 1, false, infer_broadcast},
    [AN_OP_RESHAPE] = {"reshape", {"x", "shape"}, 2, 1, false, infer_reshape},
    [AN_OP_SILU] = {"silu", {"x"}, 1, 1, false, infer_unary},
    [AN_OP_ATTENTION] = {"attention", {"query", "key", "value", "cache", "scale"}, 5, 1, true, infer_attention},
    [AN_OP_RMS_NORM] = {"rms_norm", {"x", "gamma", "epsilon"}, 3, 1, false, infer_rms_norm},
    [AN_OP_ROPE] = {"rope", {"x", "positions", "frequencies", "scale"}, 4, 1, false, infer_rope},
    [AN_OP_SCALE_BIAS] = {"constexpr_scale_bias", {"data", "scale", "bias"}, 3, 1, false, infer_scale_bias},
    [AN_OP_SWIGLU] = {"swiglu", {"gate", "up"}, 2, 1, false, infer_swiglu},
};

const an_op_info *an_op_lookup(an_op_kind kind) { return &OPS[kind]; }

static an_code check_arguments(const an_op *op, const an_op_info *info, an_error *error) {
    bool seen[AN_MAX_PARAMS] = {0};
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) {
        size_t p = 0;
        while (p < AN_MAX_PARAMS && !(info->params[p] && strcmp(info->params[p], arg->name) == 0)) p++;
        if (p == AN_MAX_PARAMS) return an_fail(error, ANNEAL_INVALID, "it has no argument named %s", arg->name);
        if (seen[p]) return an_fail(error, ANNEAL_INVALID, "the argument %s is given twice", arg->name);
        seen[p] = true;
        AN_TRY(expect(info->writes_state || !arg->value->type.state, op, arg->name, "a tensor", error));
    }
    for (size_t p = 0; p < info->required; p++)
        if (!seen[p]) return an_fail(error, ANNEAL_INVALID, "the argument %s is missing", info->params[p]);
    return ANNEAL_OK;
}

an_code an_op_infer(const an_op *op, int opset, an_type *results, an_error *error) {
    (void)opset;
    const an_op_info *info = an_op_lookup(op->kind);
    an_code code = check_arguments(op, info, error);
    if (code == ANNEAL_OK) code = info->infer(op, results, error);
    if (code != ANNEAL_OK) an_error_prefix(error, "%s", info->name);
    return code;
}
