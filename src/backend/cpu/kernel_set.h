/* kernel_set.h: which instruction set the CPU backend computes with. */
#pragma once

#include "base/error.h"
#include "kernels/kernels.h"

/* The best kernels for this processor, or those that the variable ANNEAL_KERNELS names. */
an_code an_cpu_kernels(const an_kernels **out, an_error *error);
