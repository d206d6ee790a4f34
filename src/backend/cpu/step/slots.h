/* slots.h: where a step's values lie in its one arena. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/step/plan.h"

/* NULL if memory ran out. */
an_slot *an_slot_new(an_plan *plan, bool output_rows, size_t width);
/* Gives every slot its offset, and the plan its `slot_floats`. */
an_code an_slots_place(an_plan *plan, const an_compile_options *options, an_error *error);
