/* fold_cost.h: how much work an operation is, judged from its types alone, so that folding is the same everywhere. */
#pragma once

#include "ir/ir.h"

/* In steps of about a nanosecond, to within a factor of ten. Its operands and results must have fixed sizes. */
double an_fold_cost(const an_op *op);
