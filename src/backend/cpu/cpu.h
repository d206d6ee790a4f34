#pragma once

#include "backend/backend.h"
#include "kernels/kernels.h"

extern const an_backend an_cpu_backend;
extern const an_runner an_cpu_runner;

/* The best kernels for this processor, or those that the variable ANNEAL_KERNELS names. */
an_code an_cpu_kernels(const an_kernels **out, an_error *error);
