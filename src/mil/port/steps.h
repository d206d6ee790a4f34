/* steps.h: the rewrites that an_mil_port is made of. Each leaves alone what it cannot lower, which is then refused. */
#pragma once

#include "ir/builder.h"
#include "ir/geometry.h"

/* down.c: each is an an_rewrite_fn, toward ios16. */
bool an_port_ios18_op(an_builder *b, an_op *op, void *user);
bool an_port_ios17_op(an_builder *b, an_op *op, void *user);
bool an_port_integers(an_builder *b, an_op *op, void *user);
bool an_port_floats(an_builder *b, an_op *op, void *user);

/* constants.c: compressed constants, toward ios16 and toward ios18. */
bool an_port_old_constant(an_builder *b, an_op *op, void *user);
bool an_port_new_constant(an_builder *b, an_op *op, void *user);
/* A plain constant with the elements of any constant, in another type. */
an_value *an_port_convert(an_builder *b, const an_value *constant, an_dtype dtype);

/* boundary.c */
an_code an_port_states(an_func *func, an_buffer *notes, an_error *error);
an_code an_port_fp16_io(an_func *func, an_buffer *notes, an_error *error);

/* port.c */
void an_drop_arg(an_op *op, const char *name);
void an_set_arg(an_op *op, const char *name, an_value *value);
/* An operand that is a vector along `axis`, reshaped so that it broadcasts against a tensor of that rank. */
an_value *an_along_axis(an_builder *b, an_value *value, int axis, int rank);
