/* pass_fuse.h: several operations become one. */
#pragma once

#include "ir/ir.h"

/* Joins mul(silu(gate), up) into swiglu, a relu into the clip that follows it, and a transpose into a matmul. */
an_code an_pass_fuse(an_func *func, an_error *error);
