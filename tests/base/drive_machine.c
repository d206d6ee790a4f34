/* Prints the fast cores, the CPU quota and the memory limit. usage: drive_machine [ROOT CPU...] */
#include <stdio.h>
#include <stdlib.h>

#include "base/machine.h"
#include "base/machine_linux.h"

int main(int count, char **arguments) {
    if (count == 1) return printf("%d\n", an_machine_threads()) < 0;
    bool allowed[AN_MAX_CPUS] = {0};
    for (int i = 2; i < count; i++) allowed[strtol(arguments[i], NULL, 10)] = true;
    an_cgroup_limits limits = an_linux_cgroup(arguments[1]);
    return printf("%d %g %g\n", an_linux_fast_cores(arguments[1], allowed), limits.cpus, limits.memory) < 0;
}
