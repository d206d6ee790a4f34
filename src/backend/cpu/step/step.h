/* step.h: checks a step, and runs the plan on it. */
#pragma once

#include "backend/backend.h"

/* The backend table's `step`. */
an_code an_cpu_step(an_exec *exec, const an_step *step, an_error *error);
