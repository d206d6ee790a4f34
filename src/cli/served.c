#include "cli/served.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/loading.h"
#include "service/models/models.h"

#define AT(field) .offset = offsetof(an_service_settings, field)

const an_option an_served_model_options[] = {
    {"model-dir", "DIR", "also serve the model folders in DIR, each under its name", an_read_string, AT(model_dir)},
    {"model-ttl", "SECONDS", "an idle model is unloaded; 0 keeps it (default: 300)", an_read_int32, AT(model_ttl), 0,
     INT32_MAX},
    {"settings", "FILE", "where the console's settings are kept", an_read_string, AT(settings_file)},
    {0},
};

/* A mistake is better found now than by the first caller. */
static an_code add_model(an_served *served, const char *name, an_error *error) {
    if (strlen(name) > AN_LONGEST_MODEL_NAME || !an_is_utf8(name, strlen(name)))
        return an_fail(error, ANNEAL_INVALID, "%.100s: a served name must be UTF-8, of at most %d bytes", name,
                       AN_LONGEST_MODEL_NAME);
    char *folder;
    AN_TRY(an_find_model(name, false, &folder, error));
    served->models[served->count++] = (an_named_model){name, folder};
    an_code code = anneal_validate(folder, NULL, error);
    if (code != ANNEAL_OK) an_error_prefix(error, "%s", name);
    return code;
}

static an_code check_directory(const char *path, an_error *error) {
    DIR *listing = opendir(path);
    if (!listing) return an_fail_errno(error, errno, path);
    closedir(listing);
    return ANNEAL_OK;
}

bool an_read_served(const an_syntax *syntax, char **arguments, an_service_settings *settings, an_served *served,
                    int *status) {
    size_t room = 1;
    while (arguments[room - 1]) room++;
    an_error error;
    const char **names = calloc(room, sizeof *names);
    served->models = calloc(room, sizeof *served->models);
    an_code code = names && served->models ? ANNEAL_OK : an_no_memory(&error);
    bool goes_on = code != ANNEAL_OK || an_parse_arguments(syntax, arguments, names, status);
    if (goes_on && code == ANNEAL_OK && settings->model_dir) code = check_directory(settings->model_dir, &error);
    for (size_t i = 0; goes_on && code == ANNEAL_OK && names[i]; i++) code = add_model(served, names[i], &error);
    free(names);
    settings->models = served->models;
    settings->model_count = served->count;
    if (settings->load.backend) settings->backend = settings->load.backend;
    settings->threads = settings->load.threads;
    if (code != ANNEAL_OK) *status = an_exit_status(code, &error);
    return goes_on && code == ANNEAL_OK;
}

void an_served_free(an_served *served) {
    for (size_t i = 0; i < served->count; i++) free((char *)served->models[i].folder);
    free(served->models);
}
