/* pass_prune.h: dead operations go. */
#pragma once

#include "ir/ir.h"

/* Removes the operations on which no output or state depends. */
an_code an_pass_prune(an_func *func, an_error *error);
