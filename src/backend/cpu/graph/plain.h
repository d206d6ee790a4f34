/* plain.h: operations on whole row-major tensors, for those that need no particular layout or packed weights.
 *
 * Every element has 32 bits: a float for any float type, an int32_t for bool and any integer type. When one of these
 * runs, the type rule has just passed: each argument's value has its `live` elements and fixed sizes, and each result
 * its sizes. `results` has their memory, not zeroed and overlapping nothing. Strings stay constants. The caller skips
 * an operation whose results are all empty, and afterwards rounds fp16 results and wraps narrow integers. */
#pragma once

#include "base/pool.h"
#include "ir/ir.h"

typedef struct {
    const an_op *op;
    void *const *results;
    an_pool *pool;
    /* Memory for this call, not zeroed; asking again replaces it. NULL, with `error` set, past the memory limit. */
    void *(*scratch)(void *owner, size_t bytes, an_error *error);
    void *owner;
} an_plain_call;

/* Fails only for what the elements hold, such as an index out of range, or for want of scratch memory. */
typedef an_code (*an_plain_fn)(const an_plain_call *call, an_error *error);

/* NULL if the operation is not one of these. */
an_plain_fn an_plain_find(an_op_kind kind);
