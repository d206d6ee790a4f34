/* rules.h: the type rules that the table of operations points to, and what they share. */
#pragma once

#include <inttypes.h>

#include "ir/geometry.h"

typedef an_code an_rule(const an_op *op, int opset, an_type *results, an_error *error);

/* Defines a rule. Few of them look at the opset, and some cannot fail. */
#define AN_RULE(name)                                                                                                  \
    an_code an_rule_##name(const an_op *op, __attribute__((unused)) int opset, an_type *result,                        \
                           __attribute__((unused)) an_error *error)

/* elementwise.c */
an_rule an_rule_like_x, an_rule_broadcast, an_rule_compare, an_rule_select, an_rule_cast, an_rule_quantize,
    an_rule_dequantize, an_rule_read_state, an_rule_write_state;
/* shapes.c */
an_rule an_rule_reshape, an_rule_squeeze, an_rule_expand_dims, an_rule_transpose, an_rule_slice, an_rule_slice_update,
    an_rule_pad, an_rule_tile, an_rule_shape, an_rule_fill, an_rule_fill_like, an_rule_range;
/* axes.c */
an_rule an_rule_concat, an_rule_stack, an_rule_split, an_rule_gather, an_rule_gather_along_axis, an_rule_reduce,
    an_rule_reduce_arg, an_rule_along_axis, an_rule_topk, an_rule_layer_norm, an_rule_channel_norm, an_rule_l2_norm;
/* products.c */
an_rule an_rule_linear, an_rule_matmul, an_rule_einsum, an_rule_conv, an_rule_pool, an_rule_upsample, an_rule_lstm,
    an_rule_dot_attention;
/* constants.c */
an_rule an_rule_const, an_rule_affine, an_rule_blockwise, an_rule_widen, an_rule_lut_to_dense, an_rule_lut_to_sparse,
    an_rule_sparse_blockwise, an_rule_sparse_to_dense;
/* composites.c */
an_rule an_rule_attention, an_rule_rms_norm, an_rule_rope, an_rule_scale_bias, an_rule_swiglu;

/* The type of an argument that is present. */
static inline const an_type *an_type_of(const an_op *op, const char *name) { return &an_op_arg(op, name)->type; }
static inline int64_t an_last_dim(const an_type *type) { return type->dims[type->rank - 1]; }
static inline bool an_dims_agree(int64_t a, int64_t b) { return a == b || a == AN_UNKNOWN || b == AN_UNKNOWN; }

/* Fails unless `holds`, with "NAME is TYPE, expected WANTED". */
static inline an_code an_expect(bool holds, const an_op *op, const char *name, const char *wanted, an_error *error) {
    if (holds) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s is %s, expected %s", name, an_type_format(an_type_of(op, name)).text,
                   wanted);
}

/* That the argument, if it is present, has the sizes of `wanted`. */
an_code an_expect_sizes(const an_op *op, const char *name, an_type wanted, an_error *error);
/* That the argument, if it is present, is a scalar or has an element for each position on the argument "axis" of x. */
an_code an_expect_per_axis(const an_op *op, const char *name, const an_type *x, an_error *error);
/* Widens `into` to the shape that it and `other` broadcast to; false if there is none. */
bool an_broadcast(an_type *into, const an_type *other);
