/* lint_ane.h: the Neural Engine's constraints on a function's boundary, on its weights, and on a whole program. */
#pragma once

#include "ir/diagnostics.h"
#include "mil/lint_target.h"

void an_lint_ane(const an_func *func, an_lint_target target, an_diagnostics *list);
void an_lint_ane_program(const an_program *program, an_lint_target target, an_diagnostics *list);
