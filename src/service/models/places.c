/* places.c: from a caller's name to a folder, and the list of names that lead to one. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/utf8.h"
#include "hub/hub.h"
#include "service/fleet/front.h"

enum { DEEPEST_FOLDER = 2 }; /* as in org/name */

/* ---- One name ---- */

static bool has_config(const char *folder, struct stat *status) {
    char *path = an_path_join(folder, "config.json");
    bool found = path && stat(path, status) == 0;
    free(path);
    return found;
}

/* One or two folders' names, of which none is hidden, or "." or "..". */
static bool is_name_in_directory(const char *name) {
    const char *slash = strchr(name, '/');
    return !strchr("./", name[0]) && (!slash || (!strchr("./", slash[1]) && !strchr(slash + 1, '/')));
}

/* The folder, to be freed, or NULL. */
static char *find_folder(const an_service_settings *settings, const char *name, an_model_source *source) {
    *source = AN_NAMED;
    for (size_t i = 0; i < settings->model_count; i++)
        if (strcmp(name, settings->models[i].name) == 0) return strdup(settings->models[i].folder);
    *source = AN_IN_DIRECTORY;
    char *folder = settings->model_dir && is_name_in_directory(name) ? an_path_join(settings->model_dir, name) : NULL;
    if (folder && has_config(folder, &(struct stat){0})) return folder;
    free(folder);
    *source = AN_IN_CACHE;
    return an_hub_find_cached(name);
}

an_code an_locate(an_call *call, const char *name, an_place_of_model *out) {
    an_preferences preferences = an_preferences_of(call->service);
    if (an_means_default(name)) name = preferences.model;
    if (!*name)
        return an_in_field(
            call,
            an_refuse(call, AN_NO_MODEL, "this server has no default model, so name one; GET /v1/models lists them"),
            "model");
    *out = (an_place_of_model){.view = {.state = "unloaded", .is_default = strcmp(name, preferences.model) == 0}};
    char *folder =
        strlen(name) <= AN_LONGEST_MODEL_NAME ? find_folder(&call->service->settings, name, &out->view.source) : NULL;
    if (folder) {
        memcpy(out->view.name, name, strlen(name));
        /* One that has been deleted may still be in memory. */
        if (!realpath(folder, out->folder)) (void)snprintf(out->folder, sizeof out->folder, "%s", folder);
        free(folder);
        return ANNEAL_OK;
    }
    return an_in_field(
        call,
        an_refuse(call, AN_NO_MODEL, "model \"%.200s\" not found; GET /v1/models lists those of this server", name),
        "model");
}

/* Free `*out` even after a failure. */
static an_code validate(an_call *call, const char *folder, anneal_report **out) {
    an_ticket ticket;
    *out = NULL;
    an_line_up(call, &call->service->chat.inspecting, &ticket);
    an_code code = an_await_turn(&ticket);
    if (code == ANNEAL_OK) {
        code = anneal_validate(folder, out, AN_ERROR(call));
        if (code != ANNEAL_OK && code != ANNEAL_NO_MEMORY) call->failure.reason = AN_REFUSED;
    }
    an_leave(&ticket);
    return code;
}

an_code an_inspect(an_call *call, an_place_of_model *place) {
    an_model_view *view = &place->view;
    anneal_report *report;
    an_code code = validate(call, place->folder, &report);
    if (code == ANNEAL_OK) {
        (void)snprintf(view->architecture, sizeof view->architecture, "%s", report->architecture);
        view->parameters = report->parameters;
        view->stored_bytes = report->weight_bytes;
    }
    anneal_report_free(report);
    if (code != ANNEAL_OK) {
        an_error_prefix(AN_ERROR(call), "%.200s cannot be loaded", view->name);
        return an_in_field(call, code, "model");
    }
    struct stat status;
    view->modified = has_config(place->folder, &status) ? status.st_mtime : 0;
    an_sha256 digest;
    an_part parts[] = {{place->folder, strlen(place->folder)}, {&view->modified, sizeof view->modified}};
    AN_TRY(an_hash_parts(parts, AN_COUNT(parts), &digest, AN_ERROR(call)));
    memcpy(view->digest, digest.text, sizeof view->digest);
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
    bool is_model = folder && depth && has_config(folder, &(struct stat){0});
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

static an_code list_names(const an_service_settings *settings, json_t **out, an_error *error) {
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

an_code an_each_model(an_call *call, an_model_visit_fn *visit, void *user) {
    if (call->service->fleet) return an_fleet_each_model(call, false, visit, user);
    json_t *names;
    an_code code = list_names(&call->service->settings, &names, AN_ERROR(call));
    for (void *at = json_object_iter(names); at && code == ANNEAL_OK; at = json_object_iter_next(names, at)) {
        an_call trial = {call->service, call->deadline, call->has_left, .client = call->client};
        an_place_of_model place;
        if (an_locate(&trial, json_object_iter_key(at), &place) == ANNEAL_OK &&
            an_inspect(&trial, &place) == ANNEAL_OK) {
            an_look_up_resident(call->service, &place);
            visit(&place.view, user);
        }
        code = trial.failure.error.code == ANNEAL_NO_MEMORY ? an_no_memory(AN_ERROR(call)) : an_call_check(call);
    }
    json_decref(names);
    if (code == ANNEAL_OK) call->failure = (an_failure){0};
    return code;
}
