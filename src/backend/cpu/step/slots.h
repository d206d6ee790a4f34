/* slots.h: where a plan's values live. */
#pragma once

#include "backend/cpu/step/plan.h"

/* NULL if memory ran out. */
an_slot *an_slot_new(an_plan *plan, bool wanted, size_t width);
/* Gives each slot its offset, and the plan their total size. */
an_code an_slots_place(an_plan *plan, const an_compile_options *options, an_error *error);
