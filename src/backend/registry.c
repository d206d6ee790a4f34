/* registry.c: the backends, by name. */
#include <string.h>

#include "backend/cpu/cpu.h"

an_code an_backend_find(const char *name, const an_backend **out, an_error *error) {
    *out = strcmp(name, an_cpu_backend.name) == 0 ? &an_cpu_backend : NULL;
    if (*out) return ANNEAL_OK;
    if (strcmp(name, "ane") == 0 || strcmp(name, "mlx") == 0 || strncmp(name, "remote:", strlen("remote:")) == 0)
        return an_fail(error, ANNEAL_UNAVAILABLE, "this version of anneal has no %s backend", name);
    return an_fail(error, ANNEAL_INVALID, "there is no backend named \"%s\", expected cpu", name);
}

const char *an_backend_auto(void) { return an_cpu_backend.name; }
