#include "backend/cpu/ops/table.h"

#include "base/assert.h"

extern const an_cpu_op an_cpu_concat;
extern const an_cpu_op an_cpu_conv;
extern const an_cpu_op an_cpu_conv_transpose;
extern const an_cpu_op an_cpu_cumsum;
extern const an_cpu_op an_cpu_dot_attention;
extern const an_cpu_op an_cpu_einsum;
extern const an_cpu_op an_cpu_elementwise;
extern const an_cpu_op an_cpu_fill;
extern const an_cpu_op an_cpu_gather;
extern const an_cpu_op an_cpu_instance_norm;
extern const an_cpu_op an_cpu_l2_norm;
extern const an_cpu_op an_cpu_layer_norm;
extern const an_cpu_op an_cpu_lstm;
extern const an_cpu_op an_cpu_matmul;
extern const an_cpu_op an_cpu_pad;
extern const an_cpu_op an_cpu_pool;
extern const an_cpu_op an_cpu_range;
extern const an_cpu_op an_cpu_reduce;
extern const an_cpu_op an_cpu_reshape;
extern const an_cpu_op an_cpu_shape;
extern const an_cpu_op an_cpu_slice;
extern const an_cpu_op an_cpu_slice_update;
extern const an_cpu_op an_cpu_softmax;
extern const an_cpu_op an_cpu_split;
extern const an_cpu_op an_cpu_tile;
extern const an_cpu_op an_cpu_topk;
extern const an_cpu_op an_cpu_transpose;
extern const an_cpu_op an_cpu_upsample;
extern const an_cpu_op an_cpu_write_state;

static bool refuse(const an_op *op, an_error *why_not) {
    (void)op;
    an_error_set(why_not, ANNEAL_UNSUPPORTED, "it has no kernel for it");
    return false;
}

static bool is_expandable(const an_op *op, an_error *why_not) {
    return an_value_is_constant(op->results) || refuse(op, why_not);
}

/* A constant is no node. Each node that reads it has it expanded, or packs it, when the function is compiled. */
static const an_cpu_op CONSTANT = {.supports = is_expandable};
/* Operations that the IR does not know, and composites, which the gate decomposes first. */
static const an_cpu_op REFUSED = {.supports = refuse};

static const an_cpu_op *const TABLE[AN_OP_COUNT] = {
    [AN_OP_CONST] = &CONSTANT,
    [AN_OP_ABS] = &an_cpu_elementwise,
    [AN_OP_ADD] = &an_cpu_elementwise,
    [AN_OP_CEIL] = &an_cpu_elementwise,
    [AN_OP_CLIP] = &an_cpu_elementwise,
    [AN_OP_COS] = &an_cpu_elementwise,
    [AN_OP_EQUAL] = &an_cpu_elementwise,
    [AN_OP_ERF] = &an_cpu_elementwise,
    [AN_OP_EXP] = &an_cpu_elementwise,
    [AN_OP_EXP2] = &an_cpu_elementwise,
    [AN_OP_FLOOR] = &an_cpu_elementwise,
    [AN_OP_FLOOR_DIV] = &an_cpu_elementwise,
    [AN_OP_GELU] = &an_cpu_elementwise,
    [AN_OP_GREATER] = &an_cpu_elementwise,
    [AN_OP_GREATER_EQUAL] = &an_cpu_elementwise,
    [AN_OP_INVERSE] = &an_cpu_elementwise,
    [AN_OP_LEAKY_RELU] = &an_cpu_elementwise,
    [AN_OP_LESS] = &an_cpu_elementwise,
    [AN_OP_LESS_EQUAL] = &an_cpu_elementwise,
    [AN_OP_LOG] = &an_cpu_elementwise,
    [AN_OP_LOGICAL_AND] = &an_cpu_elementwise,
    [AN_OP_LOGICAL_NOT] = &an_cpu_elementwise,
    [AN_OP_LOGICAL_OR] = &an_cpu_elementwise,
    [AN_OP_LOGICAL_XOR] = &an_cpu_elementwise,
    [AN_OP_MAXIMUM] = &an_cpu_elementwise,
    [AN_OP_MINIMUM] = &an_cpu_elementwise,
    [AN_OP_MOD] = &an_cpu_elementwise,
    [AN_OP_MUL] = &an_cpu_elementwise,
    [AN_OP_NOT_EQUAL] = &an_cpu_elementwise,
    [AN_OP_POW] = &an_cpu_elementwise,
    [AN_OP_REAL_DIV] = &an_cpu_elementwise,
    [AN_OP_RELU] = &an_cpu_elementwise,
    [AN_OP_RELU6] = &an_cpu_elementwise,
    [AN_OP_ROUND] = &an_cpu_elementwise,
    [AN_OP_RSQRT] = &an_cpu_elementwise,
    [AN_OP_SELECT] = &an_cpu_elementwise,
    [AN_OP_SIGMOID] = &an_cpu_elementwise,
    [AN_OP_SIGMOID_HARD] = &an_cpu_elementwise,
    [AN_OP_SIGN] = &an_cpu_elementwise,
    [AN_OP_SILU] = &an_cpu_elementwise,
    [AN_OP_SIN] = &an_cpu_elementwise,
    [AN_OP_SQRT] = &an_cpu_elementwise,
    [AN_OP_SQUARE] = &an_cpu_elementwise,
    [AN_OP_SUB] = &an_cpu_elementwise,
    [AN_OP_TANH] = &an_cpu_elementwise,
    [AN_OP_CAST] = &an_cpu_elementwise,
    [AN_OP_IDENTITY] = &an_cpu_reshape,
    [AN_OP_RESHAPE] = &an_cpu_reshape,
    [AN_OP_SQUEEZE] = &an_cpu_reshape,
    [AN_OP_EXPAND_DIMS] = &an_cpu_reshape,
    [AN_OP_TRANSPOSE] = &an_cpu_transpose,
    [AN_OP_SLICE_BY_INDEX] = &an_cpu_slice,
    [AN_OP_SLICE_BY_SIZE] = &an_cpu_slice,
    [AN_OP_CONCAT] = &an_cpu_concat,
    [AN_OP_STACK] = &an_cpu_concat,
    [AN_OP_SPLIT] = &an_cpu_split,
    [AN_OP_PAD] = &an_cpu_pad,
    [AN_OP_TILE] = &an_cpu_tile,
    [AN_OP_SLICE_UPDATE] = &an_cpu_slice_update,
    [AN_OP_GATHER] = &an_cpu_gather,
    [AN_OP_GATHER_ALONG_AXIS] = &an_cpu_gather,
    [AN_OP_SHAPE] = &an_cpu_shape,
    [AN_OP_FILL] = &an_cpu_fill,
    [AN_OP_FILL_LIKE] = &an_cpu_fill,
    [AN_OP_RANGE_1D] = &an_cpu_range,
    [AN_OP_REDUCE_SUM] = &an_cpu_reduce,
    [AN_OP_REDUCE_MEAN] = &an_cpu_reduce,
    [AN_OP_REDUCE_MAX] = &an_cpu_reduce,
    [AN_OP_REDUCE_MIN] = &an_cpu_reduce,
    [AN_OP_REDUCE_L2_NORM] = &an_cpu_reduce,
    [AN_OP_REDUCE_ARGMAX] = &an_cpu_reduce,
    [AN_OP_REDUCE_ARGMIN] = &an_cpu_reduce,
    [AN_OP_CUMSUM] = &an_cpu_cumsum,
    [AN_OP_TOPK] = &an_cpu_topk,
    [AN_OP_SOFTMAX] = &an_cpu_softmax,
    [AN_OP_LAYER_NORM] = &an_cpu_layer_norm,
    [AN_OP_BATCH_NORM] = &an_cpu_elementwise,
    [AN_OP_INSTANCE_NORM] = &an_cpu_instance_norm,
    [AN_OP_L2_NORM] = &an_cpu_l2_norm,
    [AN_OP_LINEAR] = &an_cpu_matmul,
    [AN_OP_MATMUL] = &an_cpu_matmul,
    [AN_OP_EINSUM] = &an_cpu_einsum,
    [AN_OP_CONV] = &an_cpu_conv,
    [AN_OP_CONV_TRANSPOSE] = &an_cpu_conv_transpose,
    [AN_OP_LSTM] = &an_cpu_lstm,
    [AN_OP_SCALED_DOT_PRODUCT_ATTENTION] = &an_cpu_dot_attention,
    [AN_OP_MAX_POOL] = &an_cpu_pool,
    [AN_OP_AVG_POOL] = &an_cpu_pool,
    [AN_OP_UPSAMPLE_BILINEAR] = &an_cpu_upsample,
    [AN_OP_UPSAMPLE_NEAREST_NEIGHBOR] = &an_cpu_upsample,
    [AN_OP_QUANTIZE] = &an_cpu_elementwise,
    [AN_OP_DEQUANTIZE] = &an_cpu_elementwise,
    [AN_OP_READ_STATE] = &an_cpu_reshape,
    [AN_OP_WRITE_STATE] = &an_cpu_write_state,
    [AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE] = &CONSTANT,
    [AN_OP_CONSTEXPR_BLOCKWISE_SHIFT_SCALE] = &CONSTANT,
    [AN_OP_CONSTEXPR_CAST] = &CONSTANT,
    [AN_OP_CONSTEXPR_LUT_TO_DENSE] = &CONSTANT,
    [AN_OP_CONSTEXPR_LUT_TO_SPARSE] = &CONSTANT,
    [AN_OP_CONSTEXPR_SPARSE_BLOCKWISE_SHIFT_SCALE] = &CONSTANT,
    [AN_OP_CONSTEXPR_SPARSE_TO_DENSE] = &CONSTANT,
    [AN_OP_ATTENTION] = &REFUSED,
    [AN_OP_RMS_NORM] = &REFUSED,
    [AN_OP_ROPE] = &REFUSED,
    [AN_OP_SCALE_BIAS] = &CONSTANT,
    [AN_OP_SWIGLU] = &an_cpu_elementwise,
    [AN_OP_OTHER] = &REFUSED,
};

const an_cpu_op *an_cpu_op_row(an_op_kind kind) { return TABLE[kind]; }

bool an_cpu_op_supports(const an_op *op, an_error *why_not) {
    const an_cpu_op *row = TABLE[op->kind];
    if (!row) return refuse(op, why_not);
    return !row->supports || row->supports(op, why_not);
}

static bool cast_keeps_bits(const an_op *op) {
    an_dtype from = an_op_arg(op, "x")->type.dtype;
    an_dtype to = op->results->type.dtype;
    return to == from || to == (an_dtype_is_float(from) ? AN_FP32 : AN_INT32);
}

const an_cpu_op *an_cpu_op_for(const an_op *op) {
    AN_ASSERT(an_cpu_op_supports(op, NULL));
    return op->kind == AN_OP_CAST && cast_keeps_bits(op) ? &an_cpu_reshape : TABLE[op->kind];
}
