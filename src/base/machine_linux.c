#include "base/machine_linux.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TEXT_SIZE = 4096 };

/* Efficiency cores report about half of the largest capacity, and middle cores over two thirds. */
static const double FAST_CAPACITY = 0.65;

static AN_PRINTF(2) bool read_small(char text[TEXT_SIZE], const char *path_format, ...) {
    va_list arguments;
    va_start(arguments, path_format);
    int length = vsnprintf(text, TEXT_SIZE, path_format, arguments);
    va_end(arguments);
    int descriptor = length < TEXT_SIZE ? open(text, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t got = descriptor < 0 ? 0 : read(descriptor, text, TEXT_SIZE - 1);
    if (descriptor >= 0) close(descriptor);
    text[got > 0 ? got : 0] = '\0';
    return got > 0;
}

/* Whether a list such as "0-3,8" names this CPU. */
static bool listed(const char *list, long cpu) {
    for (char *end;; list = end + 1) {
        long low = strtol(list, &end, 10);
        if (end == list) return false;
        long high = *end == '-' ? strtol(end + 1, &end, 10) : low;
        if (low <= cpu && cpu <= high) return true;
        if (*end != ',') return false;
    }
}

/* Arm gives each core a capacity; Intel lists its efficiency cores. */
static long capacity(const char *root, const char *efficient, int cpu) {
    char text[TEXT_SIZE];
    if (*efficient) return listed(efficient, cpu) ? 1 : 2;
    return read_small(text, "%s/sys/devices/system/cpu/cpu%d/cpu_capacity", root, cpu) ? strtol(text, NULL, 10) : 1;
}

static bool first_of_its_core(const char *root, const bool *allowed, int cpu) {
    char siblings[TEXT_SIZE];
    read_small(siblings, "%s/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", root, cpu);
    for (int other = 0; other < cpu; other++)
        if (allowed[other] && listed(siblings, other)) return false;
    return true;
}

int an_linux_fast_cores(const char *root, bool allowed[AN_MAX_CPUS]) {
    char efficient[TEXT_SIZE];
    read_small(efficient, "%s/sys/devices/cpu_atom/cpus", root);
    long capacities[AN_MAX_CPUS], largest = 0;
    for (int cpu = 0; cpu < AN_MAX_CPUS; cpu++) {
        capacities[cpu] = allowed[cpu] ? capacity(root, efficient, cpu) : 0;
        if (capacities[cpu] > largest) largest = capacities[cpu];
    }
    int cores = 0;
    for (int cpu = 0; cpu < AN_MAX_CPUS; cpu++) {
        if ((double)capacities[cpu] < FAST_CAPACITY * (double)largest) allowed[cpu] = false;
        if (allowed[cpu] && first_of_its_core(root, allowed, cpu)) cores++;
    }
    return cores;
}

/* The file's first or second number. "max" and -1 mean no limit. */
static double read_limit(const char *folder, const char *file, bool second) {
    char text[TEXT_SIZE];
    read_small(text, "%s/%s", folder, file);
    const char *start = second ? strchr(text, ' ') : text;
    long long number = start ? strtoll(start, NULL, 10) : 0;
    return number > 0 ? (double)number : INFINITY;
}

static void tighten(an_cgroup_limits *limits, const char *folder) {
    /* With no files the quotients are NaN, which fmin ignores. */
    limits->cpus = fmin(limits->cpus, read_limit(folder, "cpu.max", false) / read_limit(folder, "cpu.max", true));
    limits->cpus = fmin(limits->cpus,
                        read_limit(folder, "cpu.cfs_quota_us", false) / read_limit(folder, "cpu.cfs_period_us", false));
    limits->memory = fmin(limits->memory, read_limit(folder, "memory.max", false));
    limits->memory = fmin(limits->memory, read_limit(folder, "memory.limit_in_bytes", false));
}

/* Applies the limits of one cgroup and of each ancestor. A line is "id:controllers:path", with no controllers in
 * version 2. */
static void climb(an_cgroup_limits *limits, const char *root, char *line) {
    char *controllers = strchr(line, ':');
    if (!controllers) return;
    controllers++;
    char *path = strchr(controllers, ':');
    if (!path) return;
    *path = '\0';
    path++;
    if (*controllers && !strstr(controllers, "cpu") && !strstr(controllers, "memory")) return;
    for (;;) {
        char folder[TEXT_SIZE];
        if (snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, path) < TEXT_SIZE)
            tighten(limits, folder);
        char *slash = strrchr(path, '/');
        if (!slash) return;
        *slash = '\0';
    }
}

an_cgroup_limits an_linux_cgroup(const char *root) {
    an_cgroup_limits limits = {INFINITY, INFINITY};
    char text[TEXT_SIZE], *rest;
    read_small(text, "%s/proc/self/cgroup", root);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) climb(&limits, root, line);
    return limits;
}
