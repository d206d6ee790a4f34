#include "service/models/model_resolve.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/utf8.h"
#include "hub/hub.h"
#include "service/core/service_internal.h"
#include "service/models/model_inspect.h"
#include "service/models/preferences.h"

enum { DEEPEST_FOLDER = 2 }; /* as in org/name */

/* ---- One name ---- */

static bool has_config(const char *folder) {
    char *path = an_path_join(folder, "config.json");
    bool found = path && stat(path, &(struct stat){0}) == 0;
    free(path);
    return found;
}

/* One or two folders' names, of which none is hidden, or "." or "..". */
static bool is_name_in_directory(const char *name) {
    const char *slash = strchr(name, '/');
    return !strchr("./", name[0]) && (!slash || (!strchr("./", slash[1]) && !strchr(slash + 1, '/')));
}

/* The path that the name has under the model directory, to be freed; or NULL. */
static char *path_in_directory(const an_service_settings *settings, const char *name) {
    return settings->model_dir && is_name_in_directory(name) ? an_path_join(settings->model_dir, name) : NULL;
}

/* The folder, to be freed, or NULL. */
static char *find_folder(const an_service_settings *settings, const char *name, an_model_origin *source) {
    *source = AN_MODEL_NAMED;
    for (size_t i = 0; i < settings->model_count; i++)
        if (strcmp(name, settings->models[i].name) == 0) return strdup(settings->models[i].folder);
    *source = AN_MODEL_IN_DIRECTORY;
    char *folder = path_in_directory(settings, name);
    if (folder && has_config(folder)) return folder;
    free(folder);
    *source = AN_MODEL_IN_HUB_CACHE;
    return an_hub_find_cached(name);
}

/* Frees `folder`. */
static void set_folder(an_model_location *location, char *folder) {
    /* A model whose folder has been deleted may still be in memory. */
    if (!realpath(folder, location->folder)) (void)snprintf(location->folder, sizeof location->folder, "%s", folder);
    free(folder);
}

static an_code not_found(an_call *call, const char *name) {
    return an_in_field(
        call,
        an_refuse(call, AN_NO_MODEL, "model \"%.200s\" not found; GET /v1/models lists those of this server", name),
        "model");
}

/* A folder with no config.json is no model. But if it holds something that validation knows and refuses, such as an
 * adapter, the caller surely meant it, and is told why it cannot be used. */
static an_code explain_absence(an_call *call, an_model_location *location) {
    char *folder = path_in_directory(&call->service->settings, location->view.name);
    struct stat status;
    if (!folder || stat(folder, &status) != 0 || !S_ISDIR(status.st_mode)) {
        free(folder);
        return not_found(call, location->view.name);
    }
    set_folder(location, folder);
    an_code code = an_model_inspect(call, location);
    bool was_interrupted = code != ANNEAL_OK && call->failure.reason != AN_REFUSED;
    if (code == ANNEAL_UNSUPPORTED || was_interrupted) return code;
    an_call_forget_failure(call);
    return not_found(call, location->view.name);
}

an_code an_model_resolve(an_call *call, const char *name, an_model_location *out) {
    an_preferences preferences = an_preferences_of(call->service);
    if (an_model_name_is_default(name)) name = preferences.model;
    if (!*name)
        return an_in_field(
            call,
            an_refuse(call, AN_NO_MODEL, "this server has no default model, so name one; GET /v1/models lists them"),
            "model");
    if (strlen(name) > AN_LONGEST_MODEL_NAME) return not_found(call, name);
    *out = (an_model_location){.view = {.state = "unloaded", .is_default = strcmp(name, preferences.model) == 0}};
    strcpy(out->view.name, name);
    char *folder = find_folder(&call->service->settings, name, &out->view.source);
    if (!folder) return explain_absence(call, out);
    set_folder(out, folder);
    return ANNEAL_OK;
}

/* ---- Every name ---- */

/* `names` is an object, which keeps each once and in order. */
static json_t *add_name(json_t *names, const char *name) {
    return an_is_utf8(name, strlen(name)) ? an_json_put(names, name, json_null()) : names;
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

static json_t *add_folders(json_t *names, const char *root, const char *inside, int depth) {
    char *folder = an_path_join(root, inside);
    struct dirent **entries = NULL;
    bool is_model = folder && depth && has_config(folder);
    int count = folder && !is_model && depth < DEEPEST_FOLDER ? scandir(folder, &entries, is_visible, alphasort) : 0;
    for (int i = 0; i < count; i++) {
        char name[AN_LONGEST_MODEL_NAME + 1];
        (void)snprintf(name, sizeof name, "%s%s%s", inside, depth ? "/" : "", entries[i]->d_name);
        names = add_folders(names, root, name, depth + 1);
        free(entries[i]);
    }
    free(entries);
    free(folder);
    return is_model ? add_name(names, inside) : names;
}

an_code an_model_list_names(const an_service_settings *settings, json_t **out, an_error *error) {
    json_t *names = json_object();
    for (size_t i = 0; i < settings->model_count; i++) names = add_name(names, settings->models[i].name);
    if (settings->model_dir) names = add_folders(names, settings->model_dir, "", 0);
    an_hub_models cached;
    an_code code = an_hub_list_unchecked(&cached, error);
    for (size_t i = 0; i < cached.count; i++) names = add_name(names, cached.items[i].name);
    an_hub_models_free(&cached);
    *out = names;
    /* A machine with no home has no cache. */
    return !names || code == ANNEAL_NO_MEMORY ? an_no_memory(error) : ANNEAL_OK;
}
