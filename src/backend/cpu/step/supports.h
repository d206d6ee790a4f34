/* supports.h: which operations a step on the CPU takes. */
#pragma once

#include "ir/ir.h"

/* Whether the plan has an instruction for the operation, in this form. */
bool an_plan_has_instruction(const an_op *op);
/* That, or it is a constant, or it acts on rows and the CPU's table of operations has it. */
bool an_plan_supports(const an_op *op, an_error *why_not);
