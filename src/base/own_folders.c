#include "base/own_folders.h"

#include "base/memory.h"
#include "base/process.h"

static an_code own_path(const char *xdg_name, const char *under_home, const char *name, char **out, an_error *error) {
    const char *own = an_environment_variable("ANNEAL_HOME"), *xdg = an_environment_variable(xdg_name),
               *home = an_environment_variable("HOME");
    an_buffer path = {0};
    *out = NULL;
    if (own)
        an_buffer_printf(&path, "%s/%s", own, name);
    else if (xdg)
        an_buffer_printf(&path, "%s/anneal/%s", xdg, name);
    else if (home)
        an_buffer_printf(&path, "%s/%s/anneal/%s", home, under_home, name);
    else
        return an_fail(error, ANNEAL_NOT_FOUND, "anneal has no folder of its own: set HOME or ANNEAL_HOME");
    *out = path.data;
    return path.data ? ANNEAL_OK : an_no_memory(error);
}

#ifdef __APPLE__
static const char CACHES[] = "Library/Caches", SETTINGS[] = "Library/Application Support";
#else
static const char CACHES[] = ".cache", SETTINGS[] = ".config";
#endif

an_code an_state_path(const char *name, char **out, an_error *error) {
    return own_path("XDG_CACHE_HOME", CACHES, name, out, error);
}
an_code an_config_path(const char *name, char **out, an_error *error) {
    return own_path("XDG_CONFIG_HOME", SETTINGS, name, out, error);
}
