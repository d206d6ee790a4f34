/* process.h: this process, as the system sees it. */
#pragma once

#include "base/error.h"

typedef struct {
    char text[4096]; /* "" if it cannot be found */
} an_own_path;

an_own_path an_program_path(void);
/* Of the file that holds anneal's code: the shared library, or else the program. */
an_own_path an_library_path(void);
/* Resident, in bytes; 0 if it cannot be found. */
uint64_t an_resident_bytes(void);
/* From the environment. NULL if it is unset or empty. */
const char *an_environment_variable(const char *name);
