/* cpu.h: the CPU backend. */
#pragma once

#include "backend/backend.h"
#include "backend/cpu/kernel_set.h"

extern const an_backend an_cpu_backend;
