/* plan.h: a function as the CPU runs it: a short list of fused instructions over rows of fp32.
 *
 * A transformer layer becomes five: q, k and v with their norm; attention with its norms and rotations; the output
 * projection with the residual; gate and up with their norm and SwiGLU; the down projection with the residual. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/weights/matrix.h"

/* A value [T or R, ...]. Slots whose lives do not overlap share memory. */
typedef struct {
    bool wanted; /* it has a row for each of the R tokens whose logits are wanted, and not for all T */
    size_t width, stride;
    size_t last_use; /* an instruction's number */
    size_t offset;   /* in floats */
    bool placed;
} an_slot;

typedef struct {
    const float *gamma; /* NULL for no norm */
    float epsilon;
    size_t width;
} an_norm;

/* A slot, and what is done to it as it is read. */
typedef struct {
    an_slot *slot;
    an_norm norm;
    an_slot *turns; /* RoPE's cosines and sines, or NULL */
} an_operand;

typedef struct {
    an_matrix *matrix;
    const float *bias; /* padded to whole panels; may be NULL */
    an_slot *out;
} an_product;

typedef enum {
    AN_DO_EMBED,  /* rows of products[0].matrix */
    AN_DO_PICK,   /* the wanted rows of x */
    AN_DO_TURNS,  /* RoPE's table for the step's positions */
    AN_DO_READ,   /* x, with its norm or rotation */
    AN_DO_ADD,    /* x + y */
    AN_DO_MUL,    /* x * y */
    AN_DO_SWIGLU, /* silu(x), times y if there is one */
    AN_DO_MATMUL, /* each product of x, plus y if there is one */
    AN_DO_GATED,  /* swiglu of two products of x */
    AN_DO_ATTEND, /* query x, key y, value z */
    AN_DO_HEAD,   /* the logits: products[0] of x; y is what its scan copy takes */
} an_action;

enum { AN_MAX_PRODUCTS = 3, AN_MAX_HEAD_SIZE = 1024 };

typedef struct {
    an_action action;
    an_operand x, y, z;
    an_slot *out; /* for all but AN_DO_MATMUL and AN_DO_HEAD */
    an_product products[AN_MAX_PRODUCTS];
    size_t product_count;
    size_t group; /* from 1, if another device computes the products; otherwise 0 */
    const float *frequencies;
    float scale;
    size_t heads, kv_heads, head_size;
    size_t page_offset; /* where this layer's keys and values begin in a page */
} an_instruction;

typedef struct {
    an_instruction *instructions;
    size_t count, capacity;
    an_matrix *matrices; /* in the order of their use */
    size_t slot_floats, page_bytes;
    an_arena arena;
} an_plan;

bool an_plan_supports(const an_op *op, an_error *why_not);
/* Lowers the function into a zeroed plan. Matrices are described, and not yet packed. */
an_code an_plan_build(an_plan *plan, const an_func *func, const an_compile_options *options, an_error *error);
void an_plan_free(an_plan *plan);

/* One key-value head's part of a page: keys as F16 panels over positions, then values as F16 panels over channels. */
static inline size_t an_key_bytes(size_t head_size) { return head_size * AN_SEGMENT * 2; }
static inline size_t an_head_bytes(size_t head_size) {
    return an_key_bytes(head_size) + an_key_bytes(an_round_up(head_size, AN_PANEL));
}
