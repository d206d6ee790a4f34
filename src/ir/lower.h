/* lower.h: operations spelled out in simpler ones. Each gives the value that stands for the result. */
#pragma once

#include "ir/builder.h"

/* scaled_dot_product_attention, computed in `dtype`. */
an_value *an_lower_dot_attention(an_builder *builder, const an_op *op, an_dtype dtype);
an_value *an_lower_einsum(an_builder *builder, const an_op *op);
/* The size of an axis, as an int32 scalar. */
an_value *an_size_of(an_builder *builder, an_value *value, int axis);
