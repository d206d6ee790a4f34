/* extensions.h: what anneal adds to MIL, and a port must take out again: composites, symbols, kinds of state, and the
 * types bf16 and uint5. */
#pragma once

#include "ir/ir.h"

/* Whether any operation outside a nested block is a composite. */
bool an_port_has_composites(const an_func *func);
/* Writes composites as their parts, symbols as "?", and every state as a plain one. */
an_code an_port_remove_extensions(an_func *func, an_error *error);
/* Fails, with the name and the place of the first, if any extension is left. */
an_code an_port_refuse_extensions(const an_func *func, an_error *error);
