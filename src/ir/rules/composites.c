/* composites.c: type rules for the operations that anneal adds for language models. */
#include "ir/rules/rules.h"

AN_TYPE_RULE(attention) {
    const an_type *query = an_type_of(op, "query"), *key = an_type_of(op, "key"), *cache = an_type_of(op, "cache");
    AN_TRY(an_expect(query->rank == 3, op, "query", "floats [T, heads, size]", error));
    bool grouped = key->rank == 3 && key->dims[1] > 0 && query->dims[1] > 0 && query->dims[1] % key->dims[1] == 0;
    AN_TRY(an_expect(grouped && an_dims_agree(key->dims[0], query->dims[0]) && key->dims[2] > 0 &&
                         key->dims[2] == query->dims[2],
                     op, "key", "query's tokens and head size, and a divisor of its heads", error));
    AN_TRY(
        an_expect(an_type_compatible(key, an_type_of(op, "value")) && an_type_elements(an_type_of(op, "value"), 1) > 0,
                  op, "value", "key's type", error));
    an_type wanted = AN_TENSOR(AN_FP16, cache->dims[0], 2, key->dims[1], key->dims[2]);
    wanted.state = true;
    wanted.state_kind = cache->state_kind == AN_STATE_WINDOW ? AN_STATE_WINDOW : AN_STATE_PAGED;
    wanted.window = cache->window;
    AN_TRY(an_expect_sizes(op, "positions", AN_TENSOR(AN_INT32, query->dims[0]), error));
    *result = *query;
    return an_expect(an_type_equal(cache, &wanted), op, "cache", an_type_format(&wanted).text, error);
}

AN_TYPE_RULE(rms_norm) {
    *result = *an_type_of(op, "x");
    if (result->rank == 0) return an_expect(false, op, "x", "a tensor", error);
    return an_expect_sizes(op, "gamma", AN_TENSOR(AN_FP32, an_last_dim(result)), error);
}

AN_TYPE_RULE(rope) {
    *result = *an_type_of(op, "x");
    AN_TRY(an_expect(result->rank == 3 && result->dims[2] > 0 && result->dims[2] % 2 == 0, op, "x",
                     "floats [T, heads, an even size]", error));
    AN_TRY(an_expect_sizes(op, "positions", AN_TENSOR(AN_INT32, result->dims[0]), error));
    return an_expect_sizes(op, "frequencies", AN_TENSOR(AN_FP32, result->dims[2] / 2), error);
}

AN_TYPE_RULE(scale_bias) {
    const an_type *data = an_type_of(op, "data"), *scale = an_type_of(op, "scale");
    AN_TRY(an_expect(data->rank == 2 && data->dims[1] > 0, op, "data", "a matrix", error));
    bool grouped = scale->rank == 2 && scale->dims[0] == data->dims[0] && scale->dims[1] > 0 &&
                   data->dims[1] % scale->dims[1] == 0;
    AN_TRY(an_expect(grouped, op, "scale", "a float for each group of each row", error));
    *result = *data;
    result->dtype = scale->dtype;
    return an_expect(an_type_equal(scale, an_type_of(op, "bias")), op, "bias", "scale's type", error);
}

AN_TYPE_RULE(swiglu) {
    *result = *an_type_of(op, "gate");
    return an_expect(an_type_compatible(result, an_type_of(op, "up")), op, "up", "gate's type", error);
}
