/* expand.h: the elements of constants, compressed ones too. */
#pragma once

#include "ir/ir.h"

/* Whether it comes from a const or a constexpr operation. */
bool an_value_is_constant(const an_value *value);
/* Writes all an_type_bytes of such a value of a verified function, in its own type. */
an_code an_value_expand(const an_value *value, void *to, an_error *error);
