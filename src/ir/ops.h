/* ops.h: the one table of operations. */
#pragma once

#include "ir/type.h"

typedef struct an_op an_op;

/* Arguments in brackets are optional. */
typedef enum {
    /* MIL's own */
    AN_OP_CONST,
    AN_OP_ADD,     /* x, y */
    AN_OP_CAST,    /* x, dtype (a string) */
    AN_OP_GATHER,  /* x, indices, [axis] */
    AN_OP_LINEAR,  /* x, weight [out, in], [bias] */
    AN_OP_MUL,     /* x, y */
    AN_OP_RESHAPE, /* x, shape (int32; one -1 is inferred) */
    AN_OP_SILU,    /* x */
    /* Composites */
    AN_OP_ATTENTION,  /* query [T, Hq, D], key and value [T, Hk, D], cache (fp16 state [S, 2, Hk, D]), scale */
    AN_OP_RMS_NORM,   /* x, gamma, epsilon: over the last axis */
    AN_OP_ROPE,       /* x [T, H, D], positions [T], frequencies (fp32 [D / 2]), scale: pairs i with i + D / 2 */
    AN_OP_SCALE_BIAS, /* data (unsigned [N, K]), scale and bias [N, K / group]: the constant scale * data + bias */
    AN_OP_SWIGLU,     /* gate, up: silu(gate) * up */
    AN_OP_COUNT
} an_op_kind;

enum { AN_MAX_PARAMS = 8, AN_MAX_RESULTS = 4 };

typedef struct {
    const char *name;
    const char *params[AN_MAX_PARAMS]; /* the required ones first */
    size_t required;
    size_t results;
    bool writes_state; /* so it is never dead, and never equal to another */
    /* Checks the arguments' types and gives the results'. The required arguments are present. */
    an_code (*infer)(const an_op *op, an_type *results, an_error *error);
} an_op_info;

const an_op_info *an_op_lookup(an_op_kind kind);
/* Checks an operation's arguments against the table, and gives its results' types. */
an_code an_op_infer(const an_op *op, an_type *results, an_error *error);
