/* plan.h: a language model as the CPU steps through it: a short list of instructions over rows of 32-bit elements.
 *
 * A transformer layer becomes five: q, k and v with their norm; attention with its norms and rotations; the output
 * projection with the residual; gate and up with their norm and SwiGLU; the down projection with the residual. Whatever
 * has no instruction of its own runs through the CPU's table of operations (general.h), so fusion is never a condition
 * for running. */
#pragma once

#include "backend/cpu/weights/matrix.h"

/* A value [T or R, ...]. Slots whose lives do not overlap share memory. */
typedef struct {
    size_t number;    /* for printing */
    bool output_rows; /* it has a row for each of the R tokens that need outputs, and not for all T */
    size_t width, stride;
    size_t last_use; /* an instruction's number */
    size_t offset;   /* in floats */
    bool placed;
} an_slot;

typedef struct {
    const float *gamma; /* NULL for no norm */
    float epsilon;
    size_t width;
} an_rms_norm;

/* A slot, and what is done to it as it is read. */
typedef struct {
    an_slot *slot;
    an_rms_norm norm;
    an_slot *rope_table; /* cosines, then sines; or NULL */
} an_operand;

typedef struct {
    an_matrix *matrix;
    const float *bias; /* padded to whole panels; may be NULL */
    an_slot *out;
} an_product;

typedef enum {
    AN_DO_TOKENS,     /* the input of that name */
    AN_DO_POSITIONS,  /* likewise */
    AN_DO_EMBED,      /* the tokens' rows of `table` */
    AN_DO_PICK,       /* the rows of x that need outputs */
    AN_DO_ROPE_TABLE, /* for the step's positions, from `frequencies` and `scale` */
    AN_DO_READ,       /* x, with its norm or rotation */
    AN_DO_ADD,        /* x + y */
    AN_DO_MUL,        /* x * y */
    AN_DO_SWIGLU,     /* silu(x), times y if there is one */
    AN_DO_MATMUL,     /* each product of x; or, if there is a y, y plus `scale` times the one product */
    AN_DO_GATED,      /* swiglu of two products of x */
    AN_DO_ATTENTION,  /* query x, key y, value z */
    AN_DO_HEAD,    /* the logits: the product of x. Its coarse copy multiplies y, which is x without the norm's gains */
    AN_DO_GENERAL, /* `general` */
} an_action;

enum { AN_MAX_PRODUCTS = 3, AN_MAX_HEAD_SIZE = 1024 };

/* Any operations on rows, compiled as a function of one row. */
typedef struct {
    an_slot **inputs, **outputs;
    size_t input_count, output_count;
    const char *ops;                  /* their names, for printing */
    struct an_row_function *function; /* the plan's owner frees it */
} an_general;

typedef struct {
    an_action action;
    an_operand x, y, z;
    an_slot *out; /* for all but AN_DO_MATMUL, AN_DO_HEAD and AN_DO_GENERAL */
    an_product products[AN_MAX_PRODUCTS];
    size_t product_count;
    size_t offload_group; /* from 1, if another device computes the products; otherwise 0 */
    an_matrix *table;
    const float *frequencies;
    float scale;
    size_t heads, kv_heads, head_size;
    size_t page_offset; /* where this layer's keys and values begin in a page */
    an_general general;
} an_instruction;

typedef struct {
    const char *name;
    an_slot *slot;
} an_plan_output;

typedef struct {
    an_instruction *instructions;
    size_t count, capacity;
    an_matrix *matrices;     /* in the order of their use */
    an_plan_output *outputs; /* all but the logits */
    size_t output_count;
    an_slot *logits; /* if they come from anything but an AN_DO_HEAD */
    size_t slot_count, slot_floats, page_bytes;
    an_arena arena;
} an_plan;

static inline bool an_action_multiplies(an_action action) { return action == AN_DO_MATMUL || action == AN_DO_GATED; }

/* One key-value head's part of a page: keys as F16 panels over positions, then values as F16 panels over channels. */
static inline size_t an_key_bytes(size_t head_size) { return head_size * AN_SEGMENT * 2; }
static inline size_t an_head_bytes(size_t head_size) {
    return an_key_bytes(head_size) + an_key_bytes(an_round_up(head_size, AN_PANEL));
}
