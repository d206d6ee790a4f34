/* products.c: type rules for matrix products, windows and recurrences. */
#include "ir/rules/rules.h"

static an_code expect_rank(const an_op *op, const char *name, int least, int most, const char *wanted,
                           an_error *error) {
    int rank = an_type_of(op, name)->rank;
    return an_expect(rank >= least && rank <= most, op, name, wanted, error);
}

AN_TYPE_RULE(linear) {
    const an_type *weight = an_type_of(op, "weight");
    *result = *an_type_of(op, "x");
    AN_TRY(expect_rank(op, "x", 1, AN_MAX_RANK, "a tensor", error));
    AN_TRY(an_expect(weight->rank == 2 && an_dims_agree(weight->dims[1], an_last_dim(result)), op, "weight",
                     "a matrix as wide as x", error));
    AN_TRY(an_expect(an_dtype_is_float(weight->dtype) == an_dtype_is_float(result->dtype), op, "weight",
                     "x's kind of number", error));
    result->dims[result->rank - 1] = weight->dims[0];
    const an_value *bias = an_op_arg(op, "bias");
    AN_TRY(an_expect(!bias || an_dtype_is_float(bias->type.dtype) == an_dtype_is_float(result->dtype), op, "bias",
                     "x's kind of number", error));
    return an_expect_sizes(op, "bias", AN_TENSOR(AN_FP32, weight->dims[0]), error);
}

/* The axes before a matrix's own two. */
static an_type batch_of(an_type type) {
    type.rank = type.rank > 2 ? type.rank - 2 : 0;
    return type;
}

AN_TYPE_RULE(matmul) {
    AN_TRY(expect_rank(op, "x", 1, AN_MAX_RANK, "a tensor", error));
    AN_TRY(expect_rank(op, "y", 1, AN_MAX_RANK, "a tensor", error));
    const an_type *x = an_type_of(op, "x"), *y = an_type_of(op, "y");
    AN_TRY(an_expect(an_dtype_is_float(x->dtype) == an_dtype_is_float(y->dtype), op, "y", "x's kind of number", error));
    an_matmul_axes axes = an_matmul_axes_of(op);
    AN_TRY(an_expect(an_dims_agree(x->dims[axes.x_depth], y->dims[axes.y_depth]), op, "y",
                     "as many rows as x has columns", error));
    an_type others = batch_of(*y);
    *result = batch_of(*x);
    AN_TRY(an_expect(an_type_broadcast(result, &others), op, "y", "leading sizes that broadcast with x's", error));
    if (axes.x_rows >= 0) result->dims[result->rank++] = x->dims[axes.x_rows];
    if (axes.y_columns >= 0) result->dims[result->rank++] = y->dims[axes.y_columns];
    /* Given two float types, MIL takes that of the operand that is not a constant. Passes can change which operand that
     * is, so either type is accepted. */
    if (op->results->type.dtype == y->dtype) result->dtype = y->dtype;
    return ANNEAL_OK;
}

/* MIL has one einsum, whatever its letters: "chw,whu->chu", with or without a batch in front. */
static bool is_the_equation(const char *text, int rank) {
    char letters[32];
    int count = 0;
    for (; *text && count < (int)sizeof letters; text++)
        if (*text != ' ') letters[count++] = *text;
    if (count != 3 * rank + 3 || letters[rank] != ',' || memcmp(letters + 2 * rank + 1, "->", 2) != 0) return false;
    const char *x = letters + rank - 3, *y = x + rank + 1, *out = y + rank + 2;
    for (int i = 0; i < rank; i++)
        if (letters[i] == y[2] || memchr(letters, letters[i], (size_t)i)) return false;
    if (rank == 4 && (x[-1] != y[-1] || x[-1] != out[-1])) return false;
    return x[2] == y[0] && x[1] == y[1] && out[0] == x[0] && out[1] == x[1] && out[2] == y[2];
}

AN_TYPE_RULE(einsum) {
    an_value *pair[2];
    if (!an_einsum_operands(op, pair)) return an_fail(error, ANNEAL_INVALID, "values must be two tensors");
    an_type x = pair[0]->type, y = pair[1]->type;
    int rank = x.rank;
    const char *equation = an_arg_string(op, "equation", "");
    if (rank != y.rank || (rank != 3 && rank != 4) || !is_the_equation(equation, rank))
        return an_fail(error, ANNEAL_INVALID,
                       "the equation is \"%.40s\" on ranks %d and %d, but MIL has only the forms "
                       "\"nchw,nwhu->nchu\" and \"chw,whu->chu\"",
                       equation, x.rank, y.rank);
    bool agree = x.dtype == y.dtype && an_dims_agree(an_last_dim(&x), y.dims[rank - 3]);
    x.dims[rank - 1] = y.dims[rank - 3] = 1;
    *result = x;
    if (agree && an_type_broadcast(result, &y)) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s and %s do not fit the equation", an_type_format(&pair[0]->type).text,
                   an_type_format(&pair[1]->type).text);
}

static an_code window_result(const an_op *op, an_window *window, an_type *result, an_error *error) {
    AN_TRY(an_window_of(op, window, error));
    *result = *an_type_of(op, "x");
    for (int i = 0; i < window->axes; i++) result->dims[2 + i] = window->out[i];
    return ANNEAL_OK;
}

AN_TYPE_RULE(conv) {
    an_window window;
    AN_TRY(window_result(op, &window, result, error));
    const an_type *weight = an_type_of(op, "weight");
    int64_t grouped = weight->dims[1] < 0 ? AN_UNKNOWN : weight->dims[1] * window.groups;
    bool transposed = op->kind == AN_OP_CONV_TRANSPOSE;
    AN_TRY(an_expect(weight->dims[0] < 0 || weight->dims[0] % window.groups == 0, op, "weight",
                     "a first size that the groups divide", error));
    AN_TRY(an_expect(an_dims_agree(result->dims[1], transposed ? weight->dims[0] : grouped), op, "weight",
                     transposed ? "x's channels first" : "x's channels, divided by the groups, second", error));
    result->dims[1] = transposed ? grouped : weight->dims[0];
    return an_expect_sizes(op, "bias", AN_TENSOR(AN_FP32, result->dims[1]), error);
}

AN_TYPE_RULE(pool) {
    an_window window;
    return window_result(op, &window, result, error);
}

AN_TYPE_RULE(upsample) {
    static const char *const factors[] = {"scale_factor_height", "scale_factor_width"};
    AN_TRY(expect_rank(op, "x", 3, AN_MAX_RANK, "a rank of 3 or more", error));
    *result = *an_type_of(op, "x");
    for (int i = 0; i < 2; i++) {
        int64_t *dim = &result->dims[result->rank - 2 + i];
        double factor = an_arg_number(op, factors[i], 1);
        if (!(factor > 0 && factor <= INT32_MAX))
            return an_fail(error, ANNEAL_INVALID, "%s must be positive and finite", factors[i]);
        *dim = *dim < 0 ? AN_UNKNOWN : (int64_t)floor((double)*dim * factor);
    }
    if (an_arg_number(op, "align_corners", 1) && an_arg_number(op, "half_pixel_centers", 0))
        return an_fail(error, ANNEAL_INVALID, "align_corners and half_pixel_centers cannot both be true");
    return ANNEAL_OK;
}

static an_code check_lstm_weights(const an_op *op, const char *const names[4], int64_t hidden, an_error *error) {
    for (int i = 0; i < 2; i++)
        if (!an_op_arg(op, names[i])) return an_fail(error, ANNEAL_INVALID, "the argument %s is missing", names[i]);
    AN_TRY(an_expect_sizes(op, names[0], AN_TENSOR(AN_FP32, 4 * hidden, an_type_of(op, "x")->dims[2]), error));
    AN_TRY(an_expect_sizes(op, names[1], AN_TENSOR(AN_FP32, 4 * hidden, hidden), error));
    AN_TRY(an_expect_sizes(op, names[2], AN_TENSOR(AN_FP32, 4 * hidden), error));
    return an_expect_sizes(op, names[3], AN_TENSOR(AN_FP32, 3 * hidden), error);
}

AN_TYPE_RULE(lstm) {
    const an_type *x = an_type_of(op, "x"), *recurrent = an_type_of(op, "weight_hh");
    AN_TRY(expect_rank(op, "x", 3, 3, "[steps, batch, inputs]", error));
    AN_TRY(an_expect(x->dims[0] != 0, op, "x", "at least one step", error));
    AN_TRY(
        an_expect(recurrent->rank == 2 && recurrent->dims[1] > 0, op, "weight_hh", "a matrix of a fixed size", error));
    int64_t hidden = recurrent->dims[1];
    int directions = strcmp(an_arg_string(op, "direction", ""), "bidirectional") == 0 ? 2 : 1;
    for (int i = 0; i < directions; i++) AN_TRY(check_lstm_weights(op, an_lstm_weights[i], hidden, error));
    result[0] =
        AN_TENSOR(x->dtype, an_arg_number(op, "output_sequence", 0) ? x->dims[0] : 1, x->dims[1], directions * hidden);
    result[1] = result[2] = AN_TENSOR(x->dtype, x->dims[1], directions * hidden);
    AN_TRY(an_expect_sizes(op, "initial_h", result[1], error));
    return an_expect_sizes(op, "initial_c", result[1], error);
}

AN_TYPE_RULE(dot_attention) {
    AN_TRY(expect_rank(op, "query", 3, AN_MAX_RANK, "a rank of 3 or more", error));
    const an_type *query = an_type_of(op, "query"), *key = an_type_of(op, "key"), *value = an_type_of(op, "value");
    int rows = query->rank - 2;
    an_type wanted = *query;
    wanted.dims[rows] = AN_UNKNOWN;
    AN_TRY(an_expect(an_type_compatible(key, &wanted), op, "key", an_type_format(&wanted).text, error));
    wanted.dims[rows] = key->dims[rows];
    wanted.dims[rows + 1] = AN_UNKNOWN;
    AN_TRY(an_expect(an_type_compatible(value, &wanted), op, "value", an_type_format(&wanted).text, error));
    *result = *query;
    result->dims[rows + 1] = an_last_dim(value);
    if (!an_op_arg(op, "attn_mask")) return ANNEAL_OK;
    an_type scores = *query;
    scores.dims[rows + 1] = key->dims[rows];
    wanted = scores;
    bool fits = an_type_broadcast(&wanted, an_type_of(op, "attn_mask")) && an_type_compatible(&wanted, &scores);
    return an_expect(fits, op, "attn_mask", "a shape that broadcasts to that of the scores", error);
}
