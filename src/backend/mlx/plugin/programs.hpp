/* programs.hpp: MIL programs on MLX. */
#pragma once

extern "C" {
#include "backend/evaluation.h"
}

/* The backend table's calls for programs. */
an_code program_compile(const an_func *func, const an_runnable_options *options, an_runnable **out, an_error *error);
an_code program_evaluate(an_runnable *runnable, const an_evaluation *evaluation, an_error *error);
void program_free_state(an_runnable *runnable, an_state *state);
void program_trim(an_runnable *runnable);
an_runnable_info program_describe(const an_runnable *runnable);
void program_destroy(an_runnable *runnable);
