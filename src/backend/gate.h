/* gate.h: the one way from a function to a backend.
 *
 * The gate lints the function, improves it in place, decomposes the composites that the backend declines, and checks
 * that the backend takes every operation that is left. The bounds of the function's program hold throughout. */
#pragma once

#include "backend/backend.h"
#include "ir/diagnostics.h"

/* Compiles any function for evaluations. `options->name` is the backend's; for the Neural Engine its rules apply. If
 * `backend` is NULL, as for one that cannot run here, the function is only linted. What lint finds is added to `list`,
 * and an error that is already there stops it too. */
an_code an_gate_program(an_func *func, const an_backend *backend, const an_runnable_options *options,
                        an_diagnostics *list, an_runnable **out, an_error *error);

/* Makes a language model ready for the backend's `measure` or `compile`. Its warnings are dropped, since nobody could
 * act on them. */
an_code an_gate_model(an_func *func, const an_backend *backend, an_error *error);
/* The same, and then that call. */
an_code an_gate_measure(an_func *func, const an_backend *backend, const an_compile_options *options, an_exec_info *out,
                        an_error *error);
an_code an_gate_compile(an_func *func, const an_backend *backend, const an_compile_options *options, an_exec **out,
                        an_error *error);
