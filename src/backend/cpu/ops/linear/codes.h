/* codes.h: a quantised constant as panels can hold it, with its own codes.
 *
 * MIL spells such a weight as scale * (code - offset), or scale * code + bias, with a scale for each block of the
 * matrix. Panels have a scale and perhaps a bias for each output and each group of 32 to 512 inputs. So a block's scale
 * is repeated for its groups, and its offset becomes a bias. Neither is ever rounded. */
#pragma once

#include "backend/cpu/ops/core/context.h"
#include "backend/cpu/weights/pack.h"

/* `k_axis` is that of the weight's inputs. If the panels can hold it, this describes the matrix and its source, whose
 * parts may lie in scratch memory. If not, `*fits` is false, which is no failure. */
an_code an_codes_describe(an_cpu_context *ctx, const an_value *weight, int k_axis, an_matrix *matrix,
                          an_pack_source *source, bool *fits);
