/* rows.hpp: which operations treat a step's tokens apart. */
#pragma once

extern "C" {
#include "ir/geometry.h"
}

/* A step has the tokens of several sequences on axis 0, and may have only a part of each. An operation can run there
 * only if each row of its results depends on the same row of its operands, or if it picks the rows that need outputs.
 */
bool acts_on_rows(const an_op *op);
