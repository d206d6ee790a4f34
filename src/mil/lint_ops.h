/* lint_ops.h: the Neural Engine's constraints on single operations. */
#pragma once

#include "ir/diagnostics.h"
#include "mil/lint_target.h"

/* Reports those that can be judged without reading weights. */
void an_lint_ane_op(const an_func *func, const an_op *op, an_lint_target target, an_diagnostics *list);

/* Whether the Neural Engine would take this operation. */
bool an_lint_ane_takes(const an_func *func, const an_op *op, an_lint_target target, an_error *why_not);
