#include "backend/cpu/kernel_set.h"

#include <stdlib.h>
#include <string.h>

#include "base/cpu_features.h"

an_code an_cpu_kernels(const an_kernels **out, an_error *error) {
    const char *name = getenv("ANNEAL_KERNELS");
    unsigned features = an_cpu_features();
    *out = an_kernels_best(features);
    if (!name || !*name) return ANNEAL_OK;
    for (size_t i = 0; an_kernels_at(i); i++) {
        *out = an_kernels_at(i);
        if (strcmp((*out)->name, name) == 0 && !((*out)->needs & ~features)) return ANNEAL_OK;
    }
    *out = NULL;
    return an_fail(error, ANNEAL_UNAVAILABLE,
                   "ANNEAL_KERNELS is \"%s\", which this processor cannot run; its best is %s", name,
                   an_kernels_best(features)->name);
}
