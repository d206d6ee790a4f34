/* machine.h: what this process may use of the machine. */
#pragma once

#include "base/error.h"

/* The least of: physical performance cores in the affinity mask, and the cgroup's quota rounded down. At least 1. */
int an_machine_threads(void);
/* The lesser of physical memory and the cgroup's limit, in bytes. */
uint64_t an_machine_memory(void);
/* Asks the system to keep the calling thread on performance cores. */
void an_prefer_fast_cores(void);

/* Linux's side of the above, reading /proc and /sys under `root`, which is "" on a live system. */

enum { AN_MAX_CPUS = 1024 };

/* Clears the flags of efficiency cores, unless only those are allowed, and counts the physical cores that are left. */
int an_linux_fast_cores(const char *root, bool allowed[AN_MAX_CPUS]);

typedef struct {
    double cpus, memory; /* INFINITY where there is no limit */
} an_cgroup_limits;

/* The tightest limits of this process's cgroups and their ancestors, in version 1 or 2. */
an_cgroup_limits an_linux_cgroup(const char *root);
