/* passes.h: rewrites of a verified function. Each takes linear time. After a failure the function is fit only to be
 * freed. What a pass leaves unused stays until an_pass_prune. */
#pragma once

#include "ir/ir.h"

/* Removes casts and transposes that undo each other, and turns the shape of a tensor of fixed sizes into a constant. */
an_code an_pass_simplify(an_func *func, an_error *error);
/* Bypasses operations that change nothing, and gives equal operations one result. */
an_code an_pass_merge(an_func *func, an_error *error);
/* Joins mul(silu(gate), up) into swiglu, a relu into the clip that follows it, and a transpose into a matmul. */
an_code an_pass_fuse(an_func *func, an_error *error);
/* Turns each symbol into "?". Only a step ties sizes together; an evaluation infers them from its inputs. */
void an_pass_forget_symbols(an_func *func);
/* Removes the operations on which no output or state depends. */
an_code an_pass_prune(an_func *func, an_error *error);
