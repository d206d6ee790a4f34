/* ops.c: each operation's arguments and type rule. */
#include "ir/ops.h"

#include "ir/rules/rules.h"

#define BIT(dtype) (1U << AN_##dtype)
enum {
    FLOATS = BIT(FP32) | BIT(FP16) | BIT(BF16),
    BYTES = BIT(INT8) | BIT(UINT8),
    INTEGERS = BYTES | BIT(INT16) | BIT(UINT16) | BIT(INT32),
    NUMBERS = FLOATS | INTEGERS,
    ANY = NUMBERS | BIT(BOOL),
    CODES = BIT(UINT1) | BIT(UINT2) | BIT(UINT3) | BIT(UINT4) | BIT(UINT6) | BIT(UINT8),
    QUANTIZED = FLOATS | BYTES | BIT(INT4) | BIT(UINT4),
};

/* One argument each: R is required, and O optional. */
// clang-format off
#define R(name, dtypes, flags) {name, dtypes, AN_NEEDED | (flags), NULL}
#define O(name, dtypes, flags) {name, dtypes, flags, NULL}
#define WORD(name, flags, words) {name, BIT(STRING), AN_SETTING | AN_SCALAR | (flags), words}
#define PARAMS(...) (const an_param[]){__VA_ARGS__, {0}}
// clang-format on
#define X(dtypes) R("x", dtypes, 0)
#define FLAG(name) O(name, BIT(BOOL), AN_SETTING | AN_SCALAR)
#define FLAGS(name) O(name, BIT(BOOL), AN_SETTING | AN_VECTOR)
#define INT(name, flags) O(name, BIT(INT32), AN_SETTING | AN_SCALAR | (flags))
#define INTS(name, flags) O(name, BIT(INT32), AN_SETTING | AN_VECTOR | (flags))
#define SIZES(name, flags) O(name, INTEGERS, AN_SIZES | AN_VECTOR | (flags))
#define REAL(name) O(name, FLOATS, AN_SETTING | AN_SCALAR)
#define FP32(name) R(name, BIT(FP32), AN_SETTING | AN_SCALAR)
#define FIXED(name, dtypes) R(name, dtypes, AN_CONSTANT)
#define ACTIVATION(name) WORD(name, 0, "sigmoid tanh relu linear scaled_tanh sigmoid_hard")
#define PADDING WORD("pad_type", 0, "valid custom same same_lower"), INTS("pad", 0), INTS("strides", 0)
#define CONVOLUTION                                                                                                    \
    X(FLOATS), R("weight", FLOATS, 0), O("bias", FLOATS, 0), PADDING, INTS("dilations", 0), INT("groups", 0)
#define POOLING X(FLOATS), INTS("kernel_sizes", AN_NEEDED), PADDING, FLAG("ceil_mode")
#define SCALING                                                                                                        \
    X(FLOATS), O("scale_factor_height", FLOATS | BIT(INT32), AN_SETTING | AN_SCALAR),                                  \
        O("scale_factor_width", FLOATS | BIT(INT32), AN_SETTING | AN_SCALAR)
#define SLICING                                                                                                        \
    X(ANY), SIZES("begin", AN_NEEDED), SIZES("end", AN_NEEDED), INTS("stride", 0), FLAGS("begin_mask"),                \
        FLAGS("end_mask"), FLAGS("squeeze_mask")
#define GATHERING X(ANY), R("indices", INTEGERS, 0), INT("axis", 0), FLAG("validate_indices")
#define NORMALISING X(FLOATS), O("gamma", FLOATS, 0), O("beta", FLOATS, 0), REAL("epsilon")
#define QUANTIZING O("zero_point", BYTES, 0), R("scale", FLOATS, 0), INT("axis", 0)
#define OLD_SHAPE O("shape", BIT(UINT32) | BIT(INT32), AN_SETTING | AN_VECTOR)

static const an_param NONE[] = {{0}}, OF_FLOATS[] = {X(FLOATS), {0}}, OF_NUMBERS[] = {X(NUMBERS), {0}};
static const an_param OF_ANY[] = {X(ANY), {0}}, WITH_EPSILON[] = {X(FLOATS), REAL("epsilon"), {0}};
static const an_param TWO_NUMBERS[] = {X(NUMBERS), R("y", NUMBERS, 0), {0}}, TWO_ANY[] = {X(ANY), R("y", ANY, 0), {0}};
static const an_param TWO_BOOLS[] = {X(BIT(BOOL)), R("y", BIT(BOOL), 0), {0}};
static const an_param REDUCING[] = {X(NUMBERS), INTS("axes", 0), FLAG("keep_dims"), {0}};
static const an_param ARG_REDUCING[] = {
    X(NUMBERS), INT("axis", 0), FLAG("keep_dims"), WORD("output_dtype", 0, "int32 uint16"), {0}};
static const an_param LSTM[] = {X(FLOATS),
                                R("initial_h", FLOATS, 0),
                                R("initial_c", FLOATS, 0),
                                R("weight_ih", FLOATS, 0),
                                R("weight_hh", FLOATS, 0),
                                O("bias", FLOATS, 0),
                                O("peephole", FLOATS, 0),
                                O("weight_ih_back", FLOATS, 0),
                                O("weight_hh_back", FLOATS, 0),
                                O("bias_back", FLOATS, 0),
                                O("peephole_back", FLOATS, 0),
                                WORD("direction", 0, "forward reverse bidirectional"),
                                FLAG("output_sequence"),
                                REAL("clip"),
                                ACTIVATION("recurrent_activation"),
                                ACTIVATION("cell_activation"),
                                ACTIVATION("activation"),
                                {0}};

static const an_op_info OPS[AN_OP_COUNT] = {
    [AN_OP_CONST] = {"const", NONE, an_rule_const, 0},

    [AN_OP_ABS] = {"abs", OF_NUMBERS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_ADD] = {"add", TWO_NUMBERS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_CEIL] = {"ceil", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_CLIP] = {"clip", PARAMS(X(NUMBERS), R("alpha", NUMBERS, AN_SCALAR), R("beta", NUMBERS, AN_SCALAR)),
                    an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_COS] = {"cos", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_EQUAL] = {"equal", TWO_ANY, an_rule_compare, AN_ELEMENTWISE},
    [AN_OP_ERF] = {"erf", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_EXP] = {"exp", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_EXP2] = {"exp2", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_FLOOR] = {"floor", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_FLOOR_DIV] = {"floor_div", TWO_NUMBERS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_GELU] = {"gelu", PARAMS(X(FLOATS), WORD("mode", 0, "EXACT TANH_APPROXIMATION SIGMOID_APPROXIMATION")),
                    an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_GREATER] = {"greater", TWO_NUMBERS, an_rule_compare, AN_ELEMENTWISE},
    [AN_OP_GREATER_EQUAL] = {"greater_equal", TWO_NUMBERS, an_rule_compare, AN_ELEMENTWISE},
    [AN_OP_INVERSE] = {"inverse", WITH_EPSILON, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_LEAKY_RELU] = {"leaky_relu", PARAMS(X(FLOATS), REAL("alpha")), an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_LESS] = {"less", TWO_NUMBERS, an_rule_compare, AN_ELEMENTWISE},
    [AN_OP_LESS_EQUAL] = {"less_equal", TWO_NUMBERS, an_rule_compare, AN_ELEMENTWISE},
    [AN_OP_LOG] = {"log", WITH_EPSILON, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_LOGICAL_AND] = {"logical_and", TWO_BOOLS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_LOGICAL_NOT] = {"logical_not", PARAMS(X(BIT(BOOL))), an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_LOGICAL_OR] = {"logical_or", TWO_BOOLS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_LOGICAL_XOR] = {"logical_xor", TWO_BOOLS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_MAXIMUM] = {"maximum", TWO_NUMBERS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_MINIMUM] = {"minimum", TWO_NUMBERS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_MOD] = {"mod", TWO_NUMBERS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_MUL] = {"mul", TWO_NUMBERS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_NOT_EQUAL] = {"not_equal", TWO_ANY, an_rule_compare, AN_ELEMENTWISE},
    [AN_OP_POW] = {"pow", TWO_NUMBERS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_REAL_DIV] = {"real_div", TWO_NUMBERS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_RELU] = {"relu", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_RELU6] = {"relu6", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_ROUND] = {"round", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_RSQRT] = {"rsqrt", WITH_EPSILON, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_SELECT] = {"select", PARAMS(R("cond", BIT(BOOL), 0), R("a", ANY, 0), R("b", ANY, 0)), an_rule_select,
                      AN_ELEMENTWISE},
    [AN_OP_SIGMOID] = {"sigmoid", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_SIGMOID_HARD] = {"sigmoid_hard", PARAMS(X(FLOATS), REAL("alpha"), REAL("beta")), an_rule_like_x,
                            AN_ELEMENTWISE},
    [AN_OP_SIGN] = {"sign", OF_NUMBERS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_SILU] = {"silu", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_SIN] = {"sin", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_SQRT] = {"sqrt", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_SQUARE] = {"square", OF_NUMBERS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_SUB] = {"sub", TWO_NUMBERS, an_rule_broadcast, AN_ELEMENTWISE},
    [AN_OP_TANH] = {"tanh", OF_FLOATS, an_rule_like_x, AN_ELEMENTWISE},
    [AN_OP_CAST] = {"cast",
                    PARAMS(X(ANY), WORD("dtype", AN_NEEDED, "fp16 bf16 fp32 bool int8 int16 int32 uint8 uint16")),
                    an_rule_cast, AN_ELEMENTWISE},

    [AN_OP_IDENTITY] = {"identity", OF_ANY, an_rule_like_x, AN_ROWWISE},
    [AN_OP_RESHAPE] = {"reshape", PARAMS(X(ANY), SIZES("shape", AN_NEEDED)), an_rule_reshape, AN_ROWWISE},
    [AN_OP_SQUEEZE] = {"squeeze", PARAMS(X(ANY), INTS("axes", 0)), an_rule_squeeze, AN_ROWWISE},
    [AN_OP_EXPAND_DIMS] = {"expand_dims", PARAMS(X(ANY), INTS("axes", AN_NEEDED)), an_rule_expand_dims, AN_ROWWISE},
    [AN_OP_TRANSPOSE] = {"transpose", PARAMS(X(ANY), INTS("perm", AN_NEEDED)), an_rule_transpose, AN_ROWWISE},
    [AN_OP_SLICE_BY_INDEX] = {"slice_by_index", PARAMS(SLICING), an_rule_slice, AN_ROWWISE},
    [AN_OP_SLICE_BY_SIZE] = {"slice_by_size", PARAMS(X(ANY), SIZES("begin", AN_NEEDED), SIZES("size", AN_NEEDED)),
                             an_rule_slice, AN_ROWWISE},

    [AN_OP_CONCAT] = {"concat", PARAMS(R("values", ANY, AN_VARIADIC), INT("axis", AN_NEEDED), FLAG("interleave")),
                      an_rule_concat, AN_ROWWISE},
    [AN_OP_STACK] = {"stack", PARAMS(R("values", ANY, AN_VARIADIC), INT("axis", AN_NEEDED)), an_rule_stack, AN_ROWWISE},
    [AN_OP_SPLIT] = {"split", PARAMS(X(ANY), INT("axis", AN_NEEDED), INT("num_splits", 0), SIZES("split_sizes", 0)),
                     an_rule_split, AN_ROWWISE},
    [AN_OP_PAD] = {"pad",
                   PARAMS(X(ANY), SIZES("pad", AN_NEEDED), WORD("mode", 0, "constant reflect replicate"),
                          O("constant_val", ANY, AN_SCALAR)),
                   an_rule_pad, AN_ROWWISE},
    [AN_OP_TILE] = {"tile", PARAMS(X(ANY), SIZES("reps", AN_NEEDED)), an_rule_tile, AN_ROWWISE},
    [AN_OP_SLICE_UPDATE] = {"slice_update", PARAMS(SLICING, R("update", ANY, 0)), an_rule_slice_update, AN_ROWWISE},
    [AN_OP_GATHER] = {"gather", PARAMS(GATHERING, INT("batch_dims", 0)), an_rule_gather, AN_ROWWISE},
    [AN_OP_GATHER_ALONG_AXIS] = {"gather_along_axis", PARAMS(GATHERING), an_rule_gather_along_axis, AN_ROWWISE},
    [AN_OP_SHAPE] = {"shape", OF_ANY, an_rule_shape, 0},
    [AN_OP_FILL] = {"fill", PARAMS(SIZES("shape", AN_NEEDED), O("value", ANY, AN_SCALAR)), an_rule_fill, 0},
    [AN_OP_FILL_LIKE] = {"fill_like", PARAMS(R("ref_tensor", ANY, 0), O("value", ANY, AN_SCALAR)), an_rule_fill_like,
                         AN_ROWWISE},
    [AN_OP_RANGE_1D] = {"range_1d",
                        PARAMS(R("start", NUMBERS, AN_SIZES | AN_SCALAR), R("end", NUMBERS, AN_SIZES | AN_SCALAR),
                               R("step", NUMBERS, AN_SIZES | AN_SCALAR)),
                        an_rule_range, 0},

    [AN_OP_REDUCE_SUM] = {"reduce_sum", REDUCING, an_rule_reduce, AN_ROWWISE},
    [AN_OP_REDUCE_MEAN] = {"reduce_mean", REDUCING, an_rule_reduce, AN_ROWWISE},
    [AN_OP_REDUCE_MAX] = {"reduce_max", REDUCING, an_rule_reduce, AN_ROWWISE},
    [AN_OP_REDUCE_MIN] = {"reduce_min", REDUCING, an_rule_reduce, AN_ROWWISE},
    [AN_OP_REDUCE_L2_NORM] = {"reduce_l2_norm", REDUCING, an_rule_reduce, AN_ROWWISE},
    [AN_OP_REDUCE_ARGMAX] = {"reduce_argmax", ARG_REDUCING, an_rule_reduce_arg, AN_ROWWISE},
    [AN_OP_REDUCE_ARGMIN] = {"reduce_argmin", ARG_REDUCING, an_rule_reduce_arg, AN_ROWWISE},
    [AN_OP_CUMSUM] = {"cumsum", PARAMS(X(NUMBERS), INT("axis", 0), FLAG("exclusive"), FLAG("reverse")),
                      an_rule_along_axis, AN_ROWWISE},
    [AN_OP_TOPK] = {"topk",
                    PARAMS(X(NUMBERS), O("k", INTEGERS, AN_SIZES | AN_SCALAR), INT("axis", 0), FLAG("ascending"),
                           FLAG("sort"), FLAG("return_indices"), WORD("output_indices_dtype", 0, "int32 uint16")),
                    an_rule_topk, AN_ROWWISE},
    [AN_OP_SOFTMAX] = {"softmax", PARAMS(X(FLOATS), INT("axis", 0)), an_rule_along_axis, AN_ROWWISE},
    [AN_OP_LAYER_NORM] = {"layer_norm", PARAMS(NORMALISING, INTS("axes", 0)), an_rule_layer_norm, AN_ROWWISE},
    [AN_OP_BATCH_NORM] = {"batch_norm", PARAMS(NORMALISING, R("mean", FLOATS, 0), R("variance", FLOATS, 0)),
                          an_rule_channel_norm, AN_ELEMENTWISE},
    [AN_OP_INSTANCE_NORM] = {"instance_norm", PARAMS(NORMALISING), an_rule_channel_norm, AN_ROWWISE},
    [AN_OP_L2_NORM] = {"l2_norm", WITH_EPSILON, an_rule_l2_norm, AN_ROWWISE},

    [AN_OP_LINEAR] = {"linear",
                      PARAMS(X(FLOATS | BIT(INT32)), R("weight", FLOATS | BIT(INT32), 0),
                             O("bias", FLOATS | BIT(INT32), 0)),
                      an_rule_linear, AN_ROWWISE},
    [AN_OP_MATMUL] = {"matmul",
                      PARAMS(X(FLOATS | BIT(INT32)), R("y", FLOATS | BIT(INT32), 0), FLAG("transpose_x"),
                             FLAG("transpose_y")),
                      an_rule_matmul, AN_ROWWISE},
    [AN_OP_EINSUM] = {"einsum", PARAMS(R("values", FLOATS, AN_VARIADIC), WORD("equation", AN_NEEDED, NULL)),
                      an_rule_einsum, AN_ROWWISE},
    [AN_OP_CONV] = {"conv", PARAMS(CONVOLUTION), an_rule_conv, AN_ROWWISE},
    [AN_OP_CONV_TRANSPOSE] = {"conv_transpose", PARAMS(CONVOLUTION, INTS("output_shape", 0)), an_rule_conv, AN_ROWWISE},
    [AN_OP_LSTM] = {"lstm", LSTM, an_rule_lstm, 0},
    [AN_OP_SCALED_DOT_PRODUCT_ATTENTION] = {"scaled_dot_product_attention",
                                            PARAMS(R("query", FLOATS, 0), R("key", FLOATS, 0), R("value", FLOATS, 0),
                                                   O("attn_mask", FLOATS | BIT(BOOL), 0)),
                                            an_rule_dot_attention, AN_ROWWISE},

    [AN_OP_MAX_POOL] = {"max_pool", PARAMS(POOLING), an_rule_pool, AN_ROWWISE},
    [AN_OP_AVG_POOL] = {"avg_pool", PARAMS(POOLING, FLAG("exclude_padding_from_average")), an_rule_pool, AN_ROWWISE},
    [AN_OP_UPSAMPLE_BILINEAR] = {"upsample_bilinear",
                                 PARAMS(SCALING, FLAG("align_corners"), FLAG("half_pixel_centers")), an_rule_upsample,
                                 AN_ROWWISE},
    [AN_OP_UPSAMPLE_NEAREST_NEIGHBOR] = {"upsample_nearest_neighbor", PARAMS(SCALING), an_rule_upsample, AN_ROWWISE},

    [AN_OP_QUANTIZE] = {"quantize",
                        PARAMS(R("input", FLOATS, 0), QUANTIZING, WORD("output_dtype", AN_NEEDED, "int8 uint8")),
                        an_rule_quantize, AN_ELEMENTWISE},
    [AN_OP_DEQUANTIZE] = {"dequantize", PARAMS(R("input", BYTES, 0), QUANTIZING), an_rule_dequantize, AN_ELEMENTWISE},
    [AN_OP_READ_STATE] = {"read_state", PARAMS(R("input", ANY, AN_STATE)), an_rule_read_state, AN_READS_STATE},
    [AN_OP_WRITE_STATE] = {"write_state", PARAMS(R("input", ANY, AN_STATE), R("data", ANY, 0)), an_rule_write_state,
                           AN_WRITES_STATE},

    [AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE] = {"constexpr_affine_dequantize",
                                           PARAMS(FIXED("quantized_data", BYTES), FIXED("zero_point", BYTES | FLOATS),
                                                  FIXED("scale", FLOATS), INT("axis", AN_NEEDED)),
                                           an_rule_affine, AN_CONSTEXPR},
    [AN_OP_CONSTEXPR_BLOCKWISE_SHIFT_SCALE] = {"constexpr_blockwise_shift_scale",
                                               PARAMS(FIXED("data", QUANTIZED), FIXED("scale", FLOATS),
                                                      O("offset", QUANTIZED, AN_CONSTANT)),
                                               an_rule_blockwise, AN_CONSTEXPR},
    [AN_OP_CONSTEXPR_CAST] = {"constexpr_cast",
                              PARAMS(FIXED("source_val", BIT(FP16)), WORD("output_dtype", AN_NEEDED, "fp32")),
                              an_rule_widen, AN_CONSTEXPR},
    [AN_OP_CONSTEXPR_LUT_TO_DENSE] = {"constexpr_lut_to_dense",
                                      PARAMS(FIXED("indices", CODES), FIXED("lut", FLOATS | BYTES), OLD_SHAPE,
                                             INT("vector_axis", 0)),
                                      an_rule_lut_to_dense, AN_CONSTEXPR},
    [AN_OP_CONSTEXPR_LUT_TO_SPARSE] = {"constexpr_lut_to_sparse",
                                       PARAMS(FIXED("indices_mask", BIT(UINT1)),
                                              R("indices_nonzero_data", CODES, AN_CONSTANT | AN_VECTOR),
                                              FIXED("lut", FLOATS | BYTES), INT("vector_axis", 0)),
                                       an_rule_lut_to_sparse, AN_CONSTEXPR},
    [AN_OP_CONSTEXPR_SPARSE_BLOCKWISE_SHIFT_SCALE] = {"constexpr_sparse_blockwise_shift_scale",
                                                      PARAMS(FIXED("data_mask", BIT(UINT1)),
                                                             R("nonzero_data", QUANTIZED, AN_CONSTANT | AN_VECTOR),
                                                             FIXED("scale", FLOATS),
                                                             O("offset", QUANTIZED, AN_CONSTANT)),
                                                      an_rule_sparse_blockwise, AN_CONSTEXPR},
    [AN_OP_CONSTEXPR_SPARSE_TO_DENSE] = {"constexpr_sparse_to_dense",
                                         PARAMS(R("nonzero_data", QUANTIZED, AN_CONSTANT | AN_VECTOR),
                                                FIXED("mask", BIT(UINT1) | BIT(UINT8)), OLD_SHAPE),
                                         an_rule_sparse_to_dense, AN_CONSTEXPR},

    [AN_OP_ATTENTION] = {"attention",
                         PARAMS(R("query", FLOATS, 0), R("key", FLOATS, 0), R("value", FLOATS, 0),
                                R("cache", BIT(FP16), AN_STATE), R("positions", BIT(INT32), 0), FP32("scale")),
                         an_rule_attention, AN_COMPOSITE | AN_WRITES_STATE},
    [AN_OP_RMS_NORM] = {"rms_norm", PARAMS(X(FLOATS), R("gamma", FLOATS, 0), FP32("epsilon")), an_rule_rms_norm,
                        AN_COMPOSITE | AN_ROWWISE},
    [AN_OP_ROPE] = {"rope",
                    PARAMS(X(FLOATS), R("positions", BIT(INT32), 0), R("frequencies", BIT(FP32), 0), FP32("scale")),
                    an_rule_rope, AN_COMPOSITE | AN_ROWWISE},
    [AN_OP_SCALE_BIAS] = {"constexpr_scale_bias",
                          PARAMS(FIXED("data", CODES | BIT(UINT5)), FIXED("scale", FLOATS), FIXED("bias", FLOATS)),
                          an_rule_scale_bias, AN_COMPOSITE | AN_CONSTEXPR},
    [AN_OP_SWIGLU] = {"swiglu", PARAMS(R("gate", FLOATS, 0), R("up", FLOATS, 0)), an_rule_swiglu,
                      AN_COMPOSITE | AN_ELEMENTWISE},
    [AN_OP_OTHER] = {"other", NONE, NULL, 0},
};

const an_op_info *an_op_lookup(an_op_kind kind) { return &OPS[kind]; }

an_op_kind an_op_find(const char *name, size_t length) {
    for (an_op_kind kind = 0; kind < AN_OP_OTHER; kind++)
        if (an_text_is(name, length, OPS[kind].name)) return kind;
    return AN_OP_OTHER;
}

const an_param *an_op_param(an_op_kind kind, const char *name) {
    const an_param *param = OPS[kind].params;
    while (param->name && strcmp(param->name, name) != 0) param++;
    return param->name ? param : NULL;
}
