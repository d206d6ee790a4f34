/* precision.h: the format that each of a model's matrices gets. */
#pragma once

#include "backend/cpu/step/plan.h"

/* Describes each matrix that an instruction will read, and adds it to the plan's list. `matrices` is by value id. */
an_code an_plan_describe_matrices(an_plan *plan, const an_func *func, anneal_weights weights, an_matrix **matrices,
                                  an_error *error);
