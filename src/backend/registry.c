#include "backend/registry.h"

#include "backend/ane/ane.h"
#include "backend/cpu/cpu.h"
#include "backend/mlx/mlx.h"
#include "backend/remote/remote.h"

an_code an_backend_find(const char *name, const an_backend **out, an_error *error) {
    *out = NULL;
    if (strcmp(name, an_cpu_backend.name) == 0) {
        *out = &an_cpu_backend;
        return ANNEAL_OK;
    }
    if (strcmp(name, "mlx") == 0) return an_mlx_find(out, error);
    if (an_is_ane(name))
#ifdef ANNEAL_NO_ANE
        return an_fail(error, ANNEAL_UNAVAILABLE, "this build of anneal leaves the Neural Engine out");
#else
        return an_ane_find(name, out, error);
#endif
    if (an_is_remote(name)) return an_remote_find(name, out, error);
    return an_fail(error, ANNEAL_INVALID,
                   "there is no backend named \"%s\", expected cpu, ane, ane-prefill, mlx, remote:HOST:PORT or auto",
                   name);
}
