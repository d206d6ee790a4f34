/* passes.h: rewrites of a verified function. Each takes linear time, and leaves a valid function even if it fails. */
#pragma once

#include "ir/ir.h"

/* Bypasses casts and reshapes that change nothing, and gives equal operations one result. */
an_code an_pass_merge(an_func *func, an_error *error);
/* Turns mul(silu(gate), up) into swiglu. */
an_code an_pass_fuse(an_func *func, an_error *error);
/* Removes the operations on which no output or state depends. */
an_code an_pass_prune(an_func *func, an_error *error);
