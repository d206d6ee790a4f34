/* up.h: operations of ios16 whose meaning changed in later opsets. */
#pragma once

#include "ir/builder.h"

/* Whether the indices are known not to be negative. */
bool an_port_has_no_negatives(const an_value *indices);
/* An an_rewrite_fn. From ios17 a negative index no longer counts from the end, so the axis's size is added to it. */
bool an_port_wrap_indices(an_builder *b, an_op *op, void *user);
