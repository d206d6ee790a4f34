/* ops.h: the one table of operations. */
#pragma once

#include "ir/type.h"

typedef struct an_op an_op;

/* MIL's operations take MIL's arguments. */
typedef enum {
    AN_OP_CONST,
    /* Elementwise */
    AN_OP_ABS,
    AN_OP_ADD,
    AN_OP_CEIL,
    AN_OP_CLIP,
    AN_OP_COS,
    AN_OP_EQUAL,
    AN_OP_ERF,
    AN_OP_EXP,
    AN_OP_EXP2,
    AN_OP_FLOOR,
    AN_OP_FLOOR_DIV,
    AN_OP_GELU,
    AN_OP_GREATER,
    AN_OP_GREATER_EQUAL,
    AN_OP_INVERSE,
    AN_OP_LEAKY_RELU,
    AN_OP_LESS,
    AN_OP_LESS_EQUAL,
    AN_OP_LOG,
    AN_OP_LOGICAL_AND,
    AN_OP_LOGICAL_NOT,
    AN_OP_LOGICAL_OR,
    AN_OP_LOGICAL_XOR,
    AN_OP_MAXIMUM,
    AN_OP_MINIMUM,
    AN_OP_MOD,
    AN_OP_MUL,
    AN_OP_NOT_EQUAL,
    AN_OP_POW,
    AN_OP_REAL_DIV,
    AN_OP_RELU,
    AN_OP_RELU6,
    AN_OP_ROUND,
    AN_OP_RSQRT,
    AN_OP_SELECT,
    AN_OP_SIGMOID,
    AN_OP_SIGMOID_HARD,
    AN_OP_SIGN,
    AN_OP_SILU,
    AN_OP_SIN,
    AN_OP_SQRT,
    AN_OP_SQUARE,
    AN_OP_SUB,
    AN_OP_TANH,
    AN_OP_CAST,
    /* Another view of the same elements */
    AN_OP_IDENTITY,
    AN_OP_RESHAPE,
    AN_OP_SQUEEZE,
    AN_OP_EXPAND_DIMS,
    AN_OP_TRANSPOSE,
    AN_OP_SLICE_BY_INDEX,
    AN_OP_SLICE_BY_SIZE,
    /* Moving and making elements */
    AN_OP_CONCAT,
    AN_OP_STACK,
    AN_OP_SPLIT,
    AN_OP_PAD,
    AN_OP_TILE,
    AN_OP_SLICE_UPDATE,
    AN_OP_GATHER,
    AN_OP_GATHER_ALONG_AXIS,
    AN_OP_SHAPE,
    AN_OP_FILL,
    AN_OP_FILL_LIKE,
    AN_OP_RANGE_1D,
    /* Along axes */
    AN_OP_REDUCE_SUM,
    AN_OP_REDUCE_MEAN,
    AN_OP_REDUCE_MAX,
    AN_OP_REDUCE_MIN,
    AN_OP_REDUCE_L2_NORM,
    AN_OP_REDUCE_ARGMAX,
    AN_OP_REDUCE_ARGMIN,
    AN_OP_CUMSUM,
    AN_OP_TOPK,
    AN_OP_SOFTMAX,
    AN_OP_LAYER_NORM,
    AN_OP_BATCH_NORM,
    AN_OP_INSTANCE_NORM,
    AN_OP_L2_NORM,
    /* Products */
    AN_OP_LINEAR,
    AN_OP_MATMUL,
    AN_OP_EINSUM,
    AN_OP_CONV,
    AN_OP_CONV_TRANSPOSE,
    AN_OP_LSTM,
    AN_OP_SCALED_DOT_PRODUCT_ATTENTION,
    /* Images */
    AN_OP_MAX_POOL,
    AN_OP_AVG_POOL,
    AN_OP_UPSAMPLE_BILINEAR,
    AN_OP_UPSAMPLE_NEAREST_NEIGHBOR,
    /* Quantisation and state */
    AN_OP_QUANTIZE,
    AN_OP_DEQUANTIZE,
    AN_OP_READ_STATE,
    AN_OP_WRITE_STATE,
    /* Compressed constants; the two forms of one name differ in their arguments */
    AN_OP_CONSTEXPR_AFFINE_DEQUANTIZE,
    AN_OP_CONSTEXPR_BLOCKWISE_SHIFT_SCALE,
    AN_OP_CONSTEXPR_CAST,
    AN_OP_CONSTEXPR_LUT_TO_DENSE,
    AN_OP_CONSTEXPR_LUT_TO_SPARSE,
    AN_OP_CONSTEXPR_SPARSE_BLOCKWISE_SHIFT_SCALE,
    AN_OP_CONSTEXPR_SPARSE_TO_DENSE,
    /* Composites */
    AN_OP_ATTENTION,  /* query [T, Hq, D], key, value [T, Hk, D], cache (fp16 state [S, 2, Hk, D]), positions, scale */
    AN_OP_RMS_NORM,   /* x, gamma, epsilon: over the last axis */
    AN_OP_ROPE,       /* x [T, H, D], positions [T], frequencies (fp32 [D / 2]), scale: pairs i with i + D / 2 */
    AN_OP_SCALE_BIAS, /* data (unsigned [N, K]), scale and bias [N, K / group]: the constant scale * data + bias */
    AN_OP_SWIGLU,     /* gate, up: silu(gate) * up */
    AN_OP_OTHER,      /* any other name: it is read, printed and linted, with its types as declared, but never run */
    AN_OP_COUNT
} an_op_kind;

typedef enum {
    AN_NEEDED = 1,
    AN_SETTING = 2,  /* a constant that is held in memory */
    AN_CONSTANT = 4, /* from a const or a constexpr operation */
    AN_SIZES = 8,    /* its elements, which may be computed, decide the result's sizes or where a slice lies */
    AN_VARIADIC = 16,
    AN_STATE = 32,
    AN_SCALAR = 64,
    AN_VECTOR = 128,
} an_param_flag;

typedef struct {
    const char *name; /* NULL ends a list */
    uint32_t dtypes;  /* a bit for each */
    unsigned flags;
    const char *words; /* those that a string may be, with spaces between; NULL if the type rule judges it */
} an_param;

typedef enum {
    AN_ELEMENTWISE = 1, /* an element of the result depends only on the operands' elements at its position */
    AN_CONSTEXPR = 2,
    AN_READS_STATE = 4,  /* so it is never equal to another */
    AN_WRITES_STATE = 8, /* so it is never dead either */
    AN_COMPOSITE = 16,   /* anneal's own, and no part of MIL; ir/decompose.h spells it in MIL */
    AN_ROWWISE = 32,     /* given the right types and axes, it acts on each position of axis 0 alone (ir/rows.h) */
} an_op_trait;

typedef struct {
    const char *name;
    const an_param *params;
    /* Checks how the arguments go together, and gives the results' types. Each argument already suits its `params`. */
    an_code (*infer)(const an_op *op, int opset, an_type *results, an_error *error);
    unsigned traits;
} an_op_info;

const an_op_info *an_op_lookup(an_op_kind kind);
static inline bool an_op_is(an_op_kind kind, unsigned traits) { return an_op_lookup(kind)->traits & traits; }
/* The operation of that name, or AN_OP_OTHER. */
an_op_kind an_op_find(const char *name, size_t length);
/* NULL if the operation takes no such argument. */
const an_param *an_op_param(an_op_kind kind, const char *name);
