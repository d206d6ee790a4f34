/* geometry.h: what an operation's arguments mean, with defaults filled in and negative numbers resolved.
 *
 * Type rules and backends both ask here, so they cannot disagree. Each function checks what it reads. A size that
 * depends on something not known yet is AN_UNKNOWN. */
#pragma once

#include "ir/expand.h"

enum { AN_MAX_SPATIAL = 3 };

/* conv, conv_transpose, max_pool and avg_pool. Output position o of a conv or a pool reads input position
 * o * stride - before + k * dilation; conv_transpose swaps the two roles. With ceil_mode a pool's last window may reach
 * past `after`. */
typedef struct {
    int axes; /* spatial ones */
    int64_t groups;
    int64_t in[AN_MAX_SPATIAL], out[AN_MAX_SPATIAL], kernel[AN_MAX_SPATIAL];
    int64_t stride[AN_MAX_SPATIAL], dilation[AN_MAX_SPATIAL];
    int64_t before[AN_MAX_SPATIAL], after[AN_MAX_SPATIAL];
} an_window;

an_code an_window_of(const an_op *op, an_window *out, an_error *error);

/* slice_by_index, slice_by_size and slice_update, for each axis of x. */
typedef struct {
    int64_t start[AN_MAX_RANK], step[AN_MAX_RANK], count[AN_MAX_RANK];
    bool squeezed[AN_MAX_RANK];
} an_slice;

an_code an_slice_of(const an_op *op, an_slice *out, an_error *error);

/* The scalar argument `name` as an axis below `rank`. */
an_code an_axis_of(const an_op *op, const char *name, int otherwise, int rank, int *out, an_error *error);
/* That the argument, if it is present, is a scalar or has an element for each position on the argument "axis" of x. */
an_code an_expect_per_axis(const an_op *op, const char *name, const an_type *x, an_error *error);
/* The argument "axes" as a flag for each axis below `rank`; all of them if it is absent. */
an_code an_axes_of(const an_op *op, int rank, bool chosen[AN_MAX_RANK], an_error *error);
/* transpose: axis i of the result is axis perm[i] of x. */
an_code an_perm_of(const an_op *op, int perm[AN_MAX_RANK], an_error *error);
/* pad, for each axis of x. */
an_code an_padding_of(const an_op *op, int64_t before[AN_MAX_RANK], int64_t after[AN_MAX_RANK], an_error *error);
/* A vector argument of `count` numbers, none below `least`; each is `otherwise` if it is absent. */
an_code an_numbers_of(const an_op *op, const char *name, int count, int64_t otherwise, int64_t least, int64_t *out,
                      an_error *error);

/* matmul: the axes of x and y that play each part. A vector has no rows, or no columns: those are then -1. */
typedef struct {
    int x_rows, x_depth, y_depth, y_columns;
} an_matmul_axes;

an_matmul_axes an_matmul_axes_of(const an_op *op);
/* einsum: false unless there are two values. */
bool an_einsum_operands(const an_op *op, an_value *pair[2]);
/* A string argument that names an element type. */
an_dtype an_arg_dtype(const an_op *op, const char *name, an_dtype otherwise);

/* lstm: for each direction, the names of the input's weights, the state's, the bias and the peephole. */
extern const char *const an_lstm_weights[2][4];
