/* constants.h: converts compressed constants between the forms of ios16 and ios18. One that has no such form is
 * expanded. */
#pragma once

#include "ir/builder.h"

/* Each is an an_rewrite_fn: the first toward ios16, and the second toward ios18. */
bool an_port_old_constant(an_builder *b, an_op *op, void *user);
bool an_port_new_constant(an_builder *b, an_op *op, void *user);
/* A plain constant with the elements of any constant, in another type. */
an_value *an_port_convert(an_builder *b, const an_value *constant, an_dtype dtype);
