/* general.h: a step's way to the CPU's table of operations, for whatever has no instruction of its own.
 *
 * A run of such operations is compiled as a function of one row, and evaluated for each row in turn. So its sizes never
 * change, a step allocates nothing for it, and a row's bits cannot depend on its neighbours. */
#pragma once

#include "backend/cpu/step/exec.h"

typedef struct an_row_function an_row_function;

/* `func` comes from an_cut_row. Free `*out` even if this fails. */
an_code an_row_function_new(const an_func *func, const an_compile_options *options, an_row_function **out,
                            an_error *error);
/* Accepts NULL. */
void an_row_function_free(an_row_function *function);
uint64_t an_row_function_bytes(const an_row_function *function);

an_code an_step_general(an_exec *exec, const an_instruction *in, an_error *error);
