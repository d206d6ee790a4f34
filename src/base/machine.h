/* machine.h: what this process may use of the machine. */
#pragma once

#include "base/error.h"

/* The least of: physical performance cores in the affinity mask, and the cgroup's quota rounded down. At least 1. */
int an_machine_threads(void);
/* The lesser of physical memory and the cgroup's limit, in bytes. */
uint64_t an_machine_memory(void);
/* Asks the system to keep the calling thread on performance cores. */
void an_prefer_fast_cores(void);
