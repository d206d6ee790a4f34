/* float_mode.h: a host's thread may round or flush in its own way, which must not reach the results. */
#pragma once

#include <fenv.h>

/* Gives the caller's modes, to be put back with fesetenv. */
static inline fenv_t an_default_float_mode(void) {
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}
