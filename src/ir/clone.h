/* clone.h: a copy of a function, for passes to rewrite. */
#pragma once

#include "ir/ir.h"

/* Adds a copy of the function to `into`, with the same value ids. Names and constants of up to AN_LITERAL_BYTES are
 * copied; longer constants still point into the original. */
an_code an_func_clone(const an_func *func, an_program *into, an_func **out, an_error *error);
