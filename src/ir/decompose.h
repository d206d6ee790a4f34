/* decompose.h: each composite in plain MIL.
 *
 * A decomposition is the composite's definition. A backend may take a composite whole or leave it to be decomposed, and
 * the tests hold each whole one to its parts. They compute in fp32, and round once to the result's type. */
#pragma once

#include "ir/ir.h"

/* Says whether a composite stays whole. */
typedef bool (*an_keeps_fn)(const an_op *op, const void *user);

/* Replaces the composites of a verified function, but for those that `keeps`, which may be NULL, asks for. What that
 * leaves unused stays until an_pass_prune. */
an_code an_decompose(an_func *func, an_keeps_fn keeps, const void *user, an_error *error);
