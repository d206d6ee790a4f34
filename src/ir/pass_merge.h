/* pass_merge.h: equal operations become one. */
#pragma once

#include "ir/ir.h"

/* Bypasses operations that change nothing, and gives equal operations one result. */
an_code an_pass_merge(an_func *func, an_error *error);
