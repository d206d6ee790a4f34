/* check.h: one operation against the table. */
#pragma once

#include "ir/ops.h"

/* Checks each argument against the table, and gives the number of results that the operation then has. */
an_code an_op_check(const an_op *op, size_t *result_count, an_error *error);
/* Gives the types of the results of an operation that has passed an_op_check. */
an_code an_op_infer(const an_op *op, int opset, an_type *results, an_error *error);
