/* fold.h: constant folding. The CPU runs the operations on constants once, so there is one definition of each. */
#pragma once

#include "ir/ir.h"

/* Replaces operations on constants with their results, within a budget of memory and work. */
an_code an_pass_fold(an_func *func, an_error *error);
