#include "cli/daemon/served.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "cli/core/option.h"
#include "cli/models/loading.h"
#include "service/models/models.h"

#define AT(field) .offset = offsetof(an_service_settings, field)

const an_option an_served_model_options[] = {
    {"model-dir", "DIR", "also serve the model folders in DIR, each under its name", an_option_string, AT(model_dir)},
    {"model-ttl", "SECONDS", "an idle model is unloaded; 0 keeps it (default: 300)", an_option_int32, AT(model_ttl), 0,
     INT32_MAX},
    {"settings", "FILE", "where the console's settings are kept", an_option_string, AT(settings_file)},
    {0},
};

/* A mistake is better found now than by the first caller. */
static an_code find_model(const char *name, an_named_model *out, an_error *error) {
    if (strlen(name) > AN_LONGEST_MODEL_NAME || !an_is_utf8(name, strlen(name)))
        return an_fail(error, ANNEAL_INVALID, "%.100s: a served name must be UTF-8, of at most %d bytes", name,
                       AN_LONGEST_MODEL_NAME);
    char *folder;
    AN_TRY(an_loading_find(name, false, &folder, error));
    *out = (an_named_model){.name = name, .folder = folder};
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

an_code an_served_find(an_service_settings *settings, const char *const *names, an_error *error) {
    if (settings->model_dir) AN_TRY(check_directory(settings->model_dir, error));
    size_t count = 0;
    while (names[count]) count++;
    an_named_model *models = calloc(count + 1, sizeof *models);
    if (!models) return an_no_memory(error);
    settings->models = models;
    settings->model_count = count;
    for (size_t i = 0; i < count; i++) AN_TRY(find_model(names[i], &models[i], error));
    return ANNEAL_OK;
}

void an_served_free(an_service_settings *settings) {
    for (size_t i = 0; i < settings->model_count; i++) free((char *)settings->models[i].folder);
    free((an_named_model *)settings->models);
}
