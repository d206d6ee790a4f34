/* opset.h: which of MIL's versions has what. */
#pragma once

#include "ir/ir.h"

/* Whether MIL has an operation of this name, though anneal may not run it. */
bool an_op_is_mil(const an_op *op);

typedef struct {
    int opset;
    const char *feature; /* what needs it: a static string, or the name of an argument or of the operation */
} an_opset_need;

/* The first opset that has the operation as it is written. */
an_opset_need an_op_needs(const an_op *op);
/* Whether its float operands are of two types, or it is a recurrence in fp16: neither is allowed before ios17. */
bool an_op_needs_one_float_type(const an_op *op);
