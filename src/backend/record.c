#include "backend/record.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/json.h"
#include "base/own_folders.h"

#define RECORD "machine.json"
enum { RECORD_VERSION = 1, LARGEST_RECORD = 64 << 10 };

an_machine_identity an_machine_identify(void) {
    an_machine_identity id = {0};
    void *system = dlopen("/usr/lib/libSystem.B.dylib", RTLD_NOW);
    if (!system) {
        /* glibc holds the failure's message until it has been read twice, and the app would take it for its own. */
        while (dlerror()) continue;
    }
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

static an_machine_record parse(json_t *root) {
    an_machine_identity id = an_machine_identify();
    const char *processor, *build, *route, *automatic;
    int version, old_dialect, fp16_io, several;
    if (json_unpack(root, "{s:i, s:s, s:s, s:{s:s, s:b, s:b, s:b}, s:s}", "version", &version, "processor", &processor,
                    "build", &build, "ane", "route", &route, "old_dialect", &old_dialect, "fp16_io", &fp16_io,
                    "several_functions", &several, "auto", &automatic) != 0 ||
        version != RECORD_VERSION || strcmp(processor, id.processor) != 0 || strcmp(build, id.build) != 0)
        return (an_machine_record){0};
    an_machine_record record = {.old_dialect = old_dialect, .fp16_io = fp16_io, .several_functions = several};
    if (an_is_among(route, "A B C")) record.ane_route = route[0];
    if (strlen(automatic) < sizeof record.automatic) strcpy(record.automatic, automatic);
    return record;
}

an_machine_record an_machine_record_read(void) {
    char *path;
    an_buffer text = {0};
    json_t *root = NULL;
    json_error_t fault;
    an_code code = an_state_path(RECORD, &path, NULL);
    if (code == ANNEAL_OK) code = an_read_text(path, LARGEST_RECORD, &text, NULL);
    if (code == ANNEAL_OK) code = an_json_parse(text.data, text.length, 0, &root, &fault);
    an_machine_record record = root ? parse(root) : (an_machine_record){.out_of_memory = code == ANNEAL_NO_MEMORY};
    json_decref(root);
    an_buffer_free(&text);
    free(path);
    return record;
}

an_code an_machine_record_write(const an_machine_record *record, an_error *error) {
    an_machine_identity id = an_machine_identify();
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
