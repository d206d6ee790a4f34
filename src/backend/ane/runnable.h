/* runnable.h: a MIL program on the device, wholly or not at all. These are the backend table's calls for programs. */
#pragma once

#include "backend/evaluation.h"

bool an_ane_runnable_supports(const an_op *op, an_error *why_not);
an_code an_ane_runnable_evaluate(an_runnable *handle, const an_evaluation *evaluation, an_error *error);
void an_ane_runnable_free(an_runnable *handle);
an_code an_ane_runnable_new(const an_func *func, const an_runnable_options *options, an_runnable **out,
                            an_error *error);
an_runnable_info an_ane_runnable_describe(const an_runnable *handle);
