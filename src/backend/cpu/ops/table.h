/* table.h: the one table of the CPU's operations, with a row for each kind that the IR has. */
#pragma once

#include "backend/cpu/ops/core/node.h"

/* NULL only if the table lacks the kind, which a test forbids. */
const an_cpu_op *an_cpu_op_row(an_op_kind kind);
/* Whether the CPU runs this use of the operation. */
bool an_cpu_op_supports(const an_op *op, an_error *why_not);
/* What runs a supported operation: its kind's row, except that a cast which changes no bit here is only a view. */
const an_cpu_op *an_cpu_op_for(const an_op *op);
