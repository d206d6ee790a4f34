/* expand.h: the elements of constants, compressed ones too. */
#pragma once

#include "ir/ir.h"

/* Whether it comes from a const or a constexpr operation. */
static inline bool an_value_is_constant(const an_value *value) {
    return value->op && (value->op->kind == AN_OP_CONST || an_op_is(value->op->kind, AN_CONSTEXPR));
}

/* Writes all an_type_bytes of such a value of a verified function, in its own type. */
an_code an_value_expand(const an_value *value, an_bounds bounds, void *to, an_error *error);
/* The same into memory to be freed, which is NULL after a failure. */
an_code an_value_load(const an_value *value, an_bounds bounds, void **out, an_error *error);
