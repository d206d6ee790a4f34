/* lint.h: what is wrong with a program, and what the Neural Engine would make of it. */
#pragma once

#include "ir/diagnostics.h"
#include "mil/lint_ane.h"
#include "mil/lint_ops.h"

/* Faults on any backend: types, shapes, sizes past anneal's limits, and constants that are not finite. Says whether the
 * function verifies and is within the limits, as what follows needs. If the program's watch stops, the list means
 * nothing. */
bool an_lint_general(const an_func *func, an_diagnostics *list);

/* Those faults and the Neural Engine's constraints, on every function. */
void an_lint_program(const an_program *program, an_lint_target target, an_diagnostics *list);
