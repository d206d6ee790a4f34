/* mlx.c: loads the plug-in, from $ANNEAL_MLX_PLUGIN or from beside anneal's own file. It is never unloaded. */
#include "backend/mlx/mlx.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/process.h"

#define PLUGIN "libanneal-mlx.so"

static an_code load(const char *path, const an_backend **out, an_error *error) {
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    an_mlx_entry *entry = plugin ? (an_mlx_entry *)dlsym(plugin, AN_MLX_ENTRY) : NULL;
    if (!entry) return an_fail(error, ANNEAL_UNAVAILABLE, "the MLX plug-in cannot be loaded: %s", dlerror());
    *out = entry(ANNEAL_VERSION, AN_MLX_LAYOUT);
    return *out ? ANNEAL_OK
                : an_fail(error, ANNEAL_UNAVAILABLE, "%s is of another version of anneal: run make mlx", path);
}

static an_code missing(an_error *error) {
    return an_fail(error, ANNEAL_UNAVAILABLE, "the MLX plug-in is not here: make mlx builds it");
}

an_code an_mlx_find(const an_backend **out, an_error *error) {
    const char *chosen = getenv("ANNEAL_MLX_PLUGIN");
    if (chosen && *chosen) return load(chosen, out, error);
    an_own_path own = an_library_path();
    const char *slash = strrchr(own.text, '/');
    if (!slash) return missing(error);
    static const char *const places[] = {"", "../lib/"}; /* in a build folder, and once installed */
    for (size_t i = 0; i < AN_COUNT(places); i++) {
        char path[sizeof own.text + 64];
        (void)snprintf(path, sizeof path, "%.*s%s" PLUGIN, (int)(slash + 1 - own.text), own.text, places[i]);
        if (access(path, F_OK) == 0) return load(path, out, error);
    }
    return missing(error);
}
