#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for the affinity calls */
#include "base/machine.h"

#include <unistd.h>

#include "base/machine_linux.h"
#include "base/pool.h"

static int within_range(double threads) {
    if (threads > AN_MAX_THREADS) return AN_MAX_THREADS;
    return threads < 1 ? 1 : (int)threads;
}

static uint64_t physical_memory(void) { return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE); }

#if defined(__APPLE__)
#include <pthread/qos.h>
#include <sys/sysctl.h>

int an_machine_threads(void) {
    int cores = 0;
    size_t size = sizeof cores;
    if (sysctlbyname("hw.perflevel0.physicalcpu", &cores, &size, NULL, 0) != 0)
        sysctlbyname("hw.physicalcpu", &cores, &size, NULL, 0);
    return within_range(cores);
}

uint64_t an_machine_memory(void) { return physical_memory(); }

void an_prefer_fast_cores(void) { pthread_set_qos_class_self_np(QOS_CLASS_USER_INITIATED, 0); }

#else
#include <sched.h>

/* Fills `set` with the allowed performance cores, and counts the physical ones. Gives 0 if the mask cannot be read. */
static int fast_cores(cpu_set_t *set) {
    if (sched_getaffinity(0, sizeof *set, set) != 0) return 0;
    bool allowed[AN_MAX_CPUS];
    for (size_t cpu = 0; cpu < AN_MAX_CPUS; cpu++) allowed[cpu] = CPU_ISSET(cpu, set);
    int cores = an_linux_fast_cores("", allowed);
    for (size_t cpu = 0; cpu < AN_MAX_CPUS; cpu++)
        if (!allowed[cpu]) CPU_CLR(cpu, set);
    return cores;
}

int an_machine_threads(void) {
    cpu_set_t set;
    int cores = fast_cores(&set);
    return within_range(fmin(cores ? cores : (double)sysconf(_SC_NPROCESSORS_ONLN), an_linux_cgroup("").cpus));
}

uint64_t an_machine_memory(void) { return (uint64_t)fmin((double)physical_memory(), an_linux_cgroup("").memory); }

void an_prefer_fast_cores(void) {
    cpu_set_t set;
    if (fast_cores(&set)) sched_setaffinity(0, sizeof set, &set);
}
#endif
