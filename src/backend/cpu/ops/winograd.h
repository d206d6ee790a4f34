/* winograd.h: a 3x3 convolution with strides of 1 as F(2x2, 3x3), which needs 16 products in place of 36. */
#pragma once

#include "backend/cpu/ops/factor.h"

bool an_winograd_suits(const an_op *op, const an_window *window);
an_code an_winograd_arrange(an_cpu_context *ctx, const an_cpu_node *node, const an_view *weights, an_factor *out,
                            size_t *count);
an_code an_winograd_run(an_cpu_context *ctx, const an_window *window, an_view x, const an_factor *w, const float *bias,
                        const an_cell *out);
