/* rows.h: operations that act on each row alone.
 *
 * A value has rows if its first size is a symbol and the others are fixed, as with a vector for each token. If row t of
 * each result depends only on row t of the operands and on constants, then any rows can be computed together or apart.
 * That is what lets a step mix sequences, and cut a prompt anywhere. */
#pragma once

#include "ir/ir.h"

static inline bool an_type_has_rows(const an_type *type) {
    return !type->state && type->rank > 0 && an_dim_is_symbol(type->dims[0]) && an_type_elements(type, 1) > 0;
}

/* `op` belongs to a verified function. `why_not` may be NULL. */
bool an_op_acts_on_rows(const an_op *op, an_error *why_not);
