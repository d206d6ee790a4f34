/* model.h: a language model's life on the CPU: planning, measuring, packing its weights, and freeing it. Each function
 * that takes an `offload` accepts NULL, for a model that runs on the CPU alone. */
#pragma once

#include "backend/cpu/step/offload.h"

/* Supposes that the other device takes every product. Only the sizes in `offload` are used. */
an_code an_cpu_measure(const an_func *func, const an_compile_options *options, an_offload *offload, an_exec_info *out,
                       an_error *error);
/* The exec owns `offload` from here on, even if this fails. */
an_code an_cpu_compile(const an_func *func, const an_compile_options *options, an_offload *offload, an_exec **out,
                       an_error *error);
an_exec_info an_cpu_describe(const an_exec *exec);
void an_cpu_destroy(an_exec *exec);

/* Adds the instructions that a function which has passed the gate would become, as print.h writes them. */
an_code an_cpu_print_plan(const an_func *func, const an_compile_options *options, an_buffer *out, an_error *error);
