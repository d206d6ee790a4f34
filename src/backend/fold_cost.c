#include "backend/fold_cost.h"

#include "ir/geometry.h"

enum { PRODUCTS_A_STEP = 8 }; /* multiply-adds of floats run in vectors */
enum { STEPS_A_TAP = 4 };     /* a window over few channels does not */

static double elements(const an_value *value) { return value ? (double)an_type_elements(&value->type, 0) : 0; }

static double elements_of(const an_op *op, const char *name) { return elements(an_op_arg(op, name)); }

/* An m x k x n product's operands and result have mk, kn and mn elements, so the root of their product is mkn. */
static double product_cost(const an_op *op, double left, double right) {
    double products = sqrt(left * right * elements(op->results));
    return an_dtype_is_float(op->results->type.dtype) ? products / PRODUCTS_A_STEP : products;
}

static double einsum_cost(const an_op *op) {
    double operands = 1;
    for (size_t i = 0; i < op->arg_count; i++)
        if (op->args[i].value->type.dtype != AN_STRING) operands *= elements(op->args[i].value);
    return product_cost(op, operands, 1);
}

static double window_cost(const an_op *op) {
    an_window w;
    if (an_window_of(op, &w, NULL) != ANNEAL_OK) return INFINITY; /* its sizes are computed */
    const an_type *x = &an_op_arg(op, "x")->type;
    double taps = 1, padded = (double)x->dims[0] * (double)x->dims[1], out = elements(op->results);
    for (int i = 0; i < w.axes; i++) {
        taps *= (double)w.kernel[i];
        padded *= (double)w.before[i] + (double)w.in[i] + (double)w.after[i];
    }
    if (op->kind != AN_OP_CONV && op->kind != AN_OP_CONV_TRANSPOSE) return out * taps * STEPS_A_TAP;
    double channels = (double)x->dims[1] / (double)w.groups;
    if (op->kind == AN_OP_CONV) return padded + out * taps * fmax(channels / PRODUCTS_A_STEP, STEPS_A_TAP);
    double lines = (double)an_op_arg(op, "weight")->type.dims[0];
    return out * taps * STEPS_A_TAP + elements_of(op, "x") * elements_of(op, "weight") / fmax(lines, 1);
}

static double attention_cost(const an_op *op) {
    const an_type *query = &an_op_arg(op, "query")->type, *key = &an_op_arg(op, "key")->type;
    double rows = 1, keys = (double)key->dims[key->rank - 2];
    for (int i = 0; i < query->rank - 1; i++) rows *= (double)op->results->type.dims[i];
    return rows * keys + (rows * (double)query->dims[query->rank - 1] + elements(op->results)) * keys / PRODUCTS_A_STEP;
}

/* Each step of each sequence reads all the weights, and makes a few short calls. */
static double lstm_cost(const an_op *op) {
    enum { CALLS = 256 };
    const an_type *x = &an_op_arg(op, "x")->type;
    double weights = 0;
    for (size_t i = 0; i < 4; i++) weights += elements_of(op, an_lstm_weights[i / 2][i % 2]);
    return (double)x->dims[0] * (double)x->dims[1] * (weights / PRODUCTS_A_STEP + CALLS);
}

/* The work beyond reading the operands and writing the results. Most operations have none. */
static double inner_cost(const an_op *op) {
    switch (op->kind) {
    case AN_OP_MATMUL: return product_cost(op, elements_of(op, "x"), elements_of(op, "y"));
    case AN_OP_LINEAR: return product_cost(op, elements_of(op, "x"), elements_of(op, "weight"));
    case AN_OP_EINSUM: return einsum_cost(op);
    case AN_OP_SCALED_DOT_PRODUCT_ATTENTION: return attention_cost(op);
    case AN_OP_LSTM: return lstm_cost(op);
    case AN_OP_CONV:
    case AN_OP_CONV_TRANSPOSE:
    case AN_OP_MAX_POOL:
    case AN_OP_AVG_POOL: return window_cost(op);
    case AN_OP_TOPK: return 4 * elements_of(op, "x") * log2(elements(op->results) + 2);
    default: return 0;
    }
}

double an_fold_cost(const an_op *op) {
    double cost = inner_cost(op);
    for (size_t i = 0; i < op->arg_count; i++) cost += elements(op->args[i].value);
    for (size_t i = 0; i < op->result_count; i++) cost += elements(&op->results[i]);
    return cost;
}
