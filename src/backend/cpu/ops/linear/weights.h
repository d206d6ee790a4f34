/* weights.h: the constant matrix of a linear or a matmul, packed as a language model's weights are. */
#pragma once

#include "backend/cpu/ops/core/node.h"
#include "backend/cpu/weights/panels.h"

/* Packs the node's right-hand operand, whose inputs lie along `k_axis`, once for all the nodes that use it alike. Gives
 * NULL, and no failure, if it is no constant matrix of floats or if panels do not suit its shape. */
an_code an_linear_pack(an_cpu_context *ctx, an_cpu_node *node, an_cell *weight, int k_axis, const an_matrix **out);
