/* machine_linux.h: kinds of core and cgroup limits, from the /proc and /sys under `root`, which is "" on a live system.
 * A file that is absent sets no limit. */
#pragma once

#include "base/error.h"

enum { AN_MAX_CPUS = 1024 };

/* Clears the flags of efficiency cores, unless only those are allowed, and counts the physical cores that are left. */
int an_linux_fast_cores(const char *root, bool allowed[AN_MAX_CPUS]);

typedef struct {
    double cpus, memory; /* INFINITY where there is no limit */
} an_cgroup_limits;

/* The tightest limits of this process's cgroups and their ancestors, in version 1 or 2. */
an_cgroup_limits an_linux_cgroup(const char *root);
