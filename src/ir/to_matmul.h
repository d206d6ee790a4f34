/* to_matmul.h: two of MIL's products written with matmul, for a backend or an opset that lacks them. Each gives the
 * value that stands for the result. */
#pragma once

#include "ir/builder.h"

/* scaled_dot_product_attention, computed in `dtype`. */
an_value *an_dot_attention_to_matmul(an_builder *builder, const an_op *op, an_dtype dtype);
an_value *an_einsum_to_matmul(an_builder *builder, const an_op *op);
