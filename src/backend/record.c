#include "backend/record.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/json.h"
#include "base/process.h"

#define RECORD "machine.json"
enum { RECORD_VERSION = 1, LARGEST_RECORD = 64 << 10 };

an_identity an_identify(void) {
    an_identity id = {0};
    void *system = dlopen("/usr/lib/libSystem.B.dylib", RTLD_NOW);
    while (!system && dlerror())
        continue; /* glibc keeps the message, for the app to trip over, until it is read twice */
    int (*ask)(const char *, void *, size_t *, void *, size_t) = system ? dlsym(system, "sysctlbyname") : NULL;
    struct utsname names;
    if (ask) {
        (void)ask("machdep.cpu.brand_string", id.processor, &(size_t){sizeof id.processor - 1}, NULL, 0);
        (void)ask("kern.osproductversion", id.system, &(size_t){sizeof id.system - 1}, NULL, 0);
        (void)ask("kern.osversion", id.build, &(size_t){sizeof id.build - 1}, NULL, 0);
    } else if (uname(&names) == 0) {
        (void)snprintf(id.processor, sizeof id.processor, "%.64s", names.machine);
        (void)snprintf(id.system, sizeof id.system, "%.31s", names.sysname);
        (void)snprintf(id.build, sizeof id.build, "%.63s", names.release);
    }
    return id;
}

static an_code own_path(const char *xdg_name, const char *under_home, const char *name, char **out, an_error *error) {
    const char *own = an_variable("ANNEAL_HOME"), *xdg = an_variable(xdg_name), *home = an_variable("HOME");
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

static an_record parse(json_t *root) {
    an_identity id = an_identify();
    const char *processor, *build, *route, *automatic;
    int version, old_dialect, fp16_io, several;
    if (json_unpack(root, "{s:i, s:s, s:s, s:{s:s, s:b, s:b, s:b}, s:s}", "version", &version, "processor", &processor,
                    "build", &build, "ane", "route", &route, "old_dialect", &old_dialect, "fp16_io", &fp16_io,
                    "several_functions", &several, "auto", &automatic) != 0 ||
        version != RECORD_VERSION || strcmp(processor, id.processor) != 0 || strcmp(build, id.build) != 0)
        return (an_record){0};
    an_record record = {(char)(an_is_among(route, "A B C") ? route[0] : 0), old_dialect, fp16_io, several, {0}, false};
    if (strlen(automatic) < sizeof record.automatic) strcpy(record.automatic, automatic);
    return record;
}

an_record an_record_read(void) {
    char *path;
    an_buffer text = {0};
    json_t *root = NULL;
    json_error_t fault;
    an_code code = an_state_path(RECORD, &path, NULL);
    if (code == ANNEAL_OK) code = an_read_text(path, LARGEST_RECORD, &text, NULL);
    if (code == ANNEAL_OK) code = an_json_parse(text.data, text.length, 0, &root, &fault);
    an_record record = root ? parse(root) : (an_record){.out_of_memory = code == ANNEAL_NO_MEMORY};
    json_decref(root);
    an_buffer_free(&text);
    free(path);
    return record;
}

an_code an_record_write(const an_record *record, an_error *error) {
    an_identity id = an_identify();
    json_t *root = json_pack("{s:i, s:s, s:s, s:{s:s, s:b, s:b, s:b}, s:s}", "version", RECORD_VERSION, "processor",
                             id.processor, "build", id.build, "ane", "route", (char[]){record->ane_route, 0},
                             "old_dialect", record->old_dialect, "fp16_io", record->fp16_io, "several_functions",
                             record->several_functions, "auto", record->automatic);
    char text[1024], *path = NULL;
    size_t length = root ? json_dumpb(root, text, sizeof text, JSON_INDENT(1)) : 0;
    an_code code = length && length <= sizeof text ? an_state_path(RECORD, &path, error) : an_no_memory(error);
    if (code == ANNEAL_OK) code = an_write_file(path, text, length, error);
    json_decref(root);
    free(path);
    return code;
}
