/* language.h: a language model with its projections on the device. The CPU backend runs the rest, in fp32: the
 * embedding, the norms, RoPE, attention over its own cache, the residual and the head.
 * The `prefill` forms leave short steps to the CPU. These are the backend table's calls for steps. */
#pragma once

#include "backend/backend.h"

an_code an_ane_model_compile(const an_func *func, const an_compile_options *options, an_exec **out, an_error *error);
an_code an_ane_model_compile_prefill(const an_func *func, const an_compile_options *options, an_exec **out,
                                     an_error *error);
an_code an_ane_model_measure(const an_func *func, const an_compile_options *options, an_exec_info *out,
                             an_error *error);
an_code an_ane_model_measure_prefill(const an_func *func, const an_compile_options *options, an_exec_info *out,
                                     an_error *error);
bool an_ane_model_supports(const an_op *op, an_error *why_not);
