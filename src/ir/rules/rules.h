/* rules.h: the type rules that the table of operations points to. */
#pragma once

#include <inttypes.h>

#include "ir/expect.h"
#include "ir/geometry.h"

typedef an_code an_type_rule(const an_op *op, int opset, an_type *results, an_error *error);

/* Defines a rule. Few of them look at the opset, and some cannot fail. */
#define AN_TYPE_RULE(name)                                                                                             \
    an_code an_rule_##name(const an_op *op, __attribute__((unused)) int opset, an_type *result,                        \
                           __attribute__((unused)) an_error *error)

/* elementwise.c */
an_type_rule an_rule_like_x, an_rule_broadcast, an_rule_compare, an_rule_select, an_rule_cast, an_rule_quantize,
    an_rule_dequantize, an_rule_read_state, an_rule_write_state;
/* shapes.c */
an_type_rule an_rule_reshape, an_rule_squeeze, an_rule_expand_dims, an_rule_transpose, an_rule_slice,
    an_rule_slice_update, an_rule_pad, an_rule_tile, an_rule_shape, an_rule_fill, an_rule_fill_like, an_rule_range;
/* axes.c */
an_type_rule an_rule_concat, an_rule_stack, an_rule_split, an_rule_gather, an_rule_gather_along_axis, an_rule_reduce,
    an_rule_reduce_arg, an_rule_along_axis, an_rule_topk, an_rule_layer_norm, an_rule_channel_norm, an_rule_l2_norm;
/* products.c */
an_type_rule an_rule_linear, an_rule_matmul, an_rule_einsum, an_rule_conv, an_rule_pool, an_rule_upsample, an_rule_lstm,
    an_rule_dot_attention;
/* constants.c */
an_type_rule an_rule_const, an_rule_affine, an_rule_blockwise, an_rule_widen, an_rule_lut_to_dense,
    an_rule_lut_to_sparse, an_rule_sparse_blockwise, an_rule_sparse_to_dense;
/* composites.c */
an_type_rule an_rule_attention, an_rule_rms_norm, an_rule_rope, an_rule_scale_bias, an_rule_swiglu;
