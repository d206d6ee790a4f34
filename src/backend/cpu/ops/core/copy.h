/* copy.h: copies between views, whatever their strides. */
#pragma once

#include "backend/cpu/ops/core/context.h"
#include "backend/cpu/ops/core/view.h"

/* Both have the same sizes. */
void an_copy_view(const an_cpu_context *ctx, an_view to, an_view from);
/* The view's elements as an_view_lay_out would place them: where they are, or in scratch memory. NULL on failure. */
const float *an_copy_laid_out(an_cpu_context *ctx, const an_view *view, const int *order);
/* Fills all of `whole` but the box that begins at `before` and has the sizes of `inner`, and gives that box. */
an_view an_copy_fill_border(const an_cpu_context *ctx, an_view whole, const int64_t *before, const an_view *inner,
                            const void *element);
