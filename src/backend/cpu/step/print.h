/* print.h: a plan as text, for `anneal inspect --plan` and for the tests of fusion. */
#pragma once

#include "backend/cpu/step/plan.h"

/* One line for each instruction, such as
 *
 *     %6[T, 576] = %0 + %5 x o_proj:bf12
 *
 * A slot is % and its number, a product is x, and a matrix has its constant's name and the form in which it is held.
 * The function from which the plan was built must still exist. */
void an_plan_print(const an_plan *plan, an_buffer *out);
