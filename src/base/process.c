#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for dladdr */
#include "base/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static an_own_path resolved(const char *path) {
    an_own_path out;
    if (!realpath(path, out.text)) out.text[0] = '\0';
    return out;
}

an_own_path an_library_path(void) {
    static const char here = 0;
    Dl_info info;
    /* For the program itself, Linux gives only the name that it was started by. */
    bool found = dladdr(&here, &info) && info.dli_fname && info.dli_fname[0] == '/';
    return found ? resolved(info.dli_fname) : an_program_path();
}

#if defined(__APPLE__)
#include <mach-o/dyld.h>
#include <mach/mach.h>

an_own_path an_program_path(void) {
    an_own_path path = {0};
    (void)_NSGetExecutablePath(path.text, &(uint32_t){sizeof path.text});
    return resolved(path.text);
}

uint64_t an_resident_bytes(void) {
    task_vm_info_data_t info;
    mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
    if (task_info(mach_task_self(), TASK_VM_INFO, (task_info_t)&info, &count) != KERN_SUCCESS) return 0;
    return info.phys_footprint;
}
#else
an_own_path an_program_path(void) { return resolved("/proc/self/exe"); }

/* statm's figure is kept for each processor apart, and can be hundreds of kilobytes out. */
uint64_t an_resident_bytes(void) {
    char text[1024] = {0};
    int file = open("/proc/self/smaps_rollup", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    ssize_t got = read(file, text, sizeof text - 1);
    close(file);
    const char *line = got > 0 ? strstr(text, "\nRss:") : NULL;
    return line ? 1024 * strtoull(line + strlen("\nRss:"), NULL, 10) : 0;
}
#endif

const char *an_environment_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
