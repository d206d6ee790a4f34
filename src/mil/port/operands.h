/* operands.h: changes to an operation's operands that several rewrites need. */
#pragma once

#include "ir/builder.h"

void an_port_drop_arg(an_op *op, const char *name);
/* A NULL value, which a builder gives after a failure, changes nothing. */
void an_port_set_arg(an_op *op, const char *name, an_value *value);
/* An operand that is a vector along `axis`, reshaped so that it broadcasts against a tensor of that rank. */
an_value *an_port_along_axis(an_builder *b, an_value *value, int axis, int rank);
