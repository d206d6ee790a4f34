/* lower.h: from a language model's function to a plan. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/step/plan.h"

/* Fills a zeroed plan, from a function that has passed the gate. Matrices are described, and not yet packed. The
 * options' `threads` is not 0. Free the plan even if this fails. */
an_code an_plan_build(an_plan *plan, const an_func *func, const an_compile_options *options, an_error *error);
void an_plan_free(an_plan *plan);
