/* pass_simplify.h: operations and types become simpler ones. */
#pragma once

#include "ir/ir.h"

/* Removes casts and transposes that undo each other, and turns the shape of a tensor of fixed sizes into a constant. */
an_code an_pass_simplify(an_func *func, an_error *error);
/* Turns each symbol into "?". Only a step ties sizes together; an evaluation infers them from its inputs. */
void an_pass_forget_symbols(an_func *func);
