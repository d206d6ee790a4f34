/* down.h: operations of ios17 and ios18, spelled in those of ios16. */
#pragma once

#include "ir/builder.h"

/* Each is an an_rewrite_fn. They are applied in this order. */
bool an_port_ios18_op(an_builder *b, an_op *op, void *user);
bool an_port_ios17_op(an_builder *b, an_op *op, void *user);
bool an_port_integers(an_builder *b, an_op *op, void *user);
bool an_port_floats(an_builder *b, an_op *op, void *user);
