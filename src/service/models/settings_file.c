#include "service/models/settings_file.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/own_folders.h"
#include "service/core/service_internal.h"
#include "service/models/model_cache.h"
#include "service/models/model_inspect.h"
#include "service/models/model_resolve.h"
#include "service/models/preferences.h"

enum { VERSION = 1, LARGEST_FILE = 64 << 10 };

typedef struct an_settings_file {
    char *path;               /* NULL if there is no place for one */
    pthread_mutex_t changing; /* one change of the preferences at a time; taken before the service's lock */
    an_preferences saved;     /* as the file has them; under `changing` */
} an_settings_file;

static an_code check_backends(an_call *call, const an_preferences *p) {
    an_choices choices = {0};
    const an_registry *registry = &call->service->registry;
    AN_TRY(an_in_field(call, an_choices_read(&choices, p->backend, registry, AN_ERROR(call)), "backend"));
    if (p->fallback[0])
        AN_TRY(an_in_field(call, an_choices_read(&choices, p->fallback, registry, AN_ERROR(call)), "fallback"));
    return an_in_field(call, an_choices_check(&choices, AN_ERROR(call)), "backend");
}

/* With `changing` held. It retires the models that the change displaces. */
static void put_in_force(an_service *service, const an_preferences *wanted) {
    an_call call = {.service = service, .deadline = INFINITY};
    an_model_location old, next;
    bool had_default = an_model_resolve(&call, NULL, &old) == ANNEAL_OK;
    pthread_mutex_lock(&service->lock);
    bool same_backends =
        strcmp(an_preferences_backends(&service->preferences).text, an_preferences_backends(wanted).text) == 0;
    service->preferences = *wanted;
    pthread_mutex_unlock(&service->lock);
    bool has_default = an_model_resolve(&call, NULL, &next) == ANNEAL_OK;
    if (!same_backends)
        an_model_cache_retire(service, NULL);
    else if (had_default && (!has_default || strcmp(old.folder, next.folder) != 0))
        an_model_cache_retire(service, old.folder);
}

void an_settings_file_override_model(an_service *service, const an_model_view *model) {
    pthread_mutex_lock(&service->settings_file->changing);
    an_preferences wanted = an_preferences_of(service);
    memcpy(wanted.model, model->name, sizeof wanted.model);
    put_in_force(service, &wanted);
    pthread_mutex_unlock(&service->settings_file->changing);
}

/* ---- The file ---- */

static an_code write_file(an_call *call, const an_preferences *p) {
    const char *path = call->service->settings_file->path;
    if (!path) return an_refuse(call, AN_ABSENT, "the server has no place for its settings: start it with --settings");
    an_buffer text = {0};
    an_json_write(&text, json_pack("{s:i, s:s?, s:s, s:s?}", "version", VERSION, "model", p->model[0] ? p->model : NULL,
                                   "backend", p->backend, "fallback", p->fallback[0] ? p->fallback : NULL));
    an_buffer_add_text(&text, "\n");
    an_code code =
        text.failed ? an_no_memory(AN_ERROR(call)) : an_write_file(path, text.data, text.length, AN_ERROR(call));
    an_buffer_free(&text);
    if (code != ANNEAL_OK) call->failure.reason = AN_ABSENT;
    return code;
}

static an_code change_one(an_call *call, const char *name, const char *text, char *to, size_t size) {
    if (!text) return ANNEAL_OK;
    if (strlen(text) >= size) return an_malformed(call, name, "it is longer than %zu bytes", size - 1);
    strcpy(to, text);
    return ANNEAL_OK;
}

static an_code apply(an_call *call, an_preference_change change, an_preferences *p) {
    AN_TRY(change_one(call, "model", change.model, p->model, sizeof p->model));
    AN_TRY(change_one(call, "backend", change.backend, p->backend, sizeof p->backend));
    return change_one(call, "fallback", change.fallback, p->fallback, sizeof p->fallback);
}

/* With `changing` held. The file may differ from what is in force, since the command line overrules it, and each
 * keeps what the change does not name. */
static an_code save(an_call *call, an_preference_change change) {
    an_service *service = call->service;
    an_preferences now = an_preferences_of(service), saved = service->settings_file->saved;
    AN_TRY(apply(call, change, &now));
    AN_TRY(apply(call, change, &saved));
    if (change.backend || change.fallback) AN_TRY(check_backends(call, &now));
    AN_TRY(write_file(call, &saved));
    service->settings_file->saved = saved;
    put_in_force(service, &now);
    return ANNEAL_OK;
}

an_code an_settings_file_save(an_call *call, an_preference_change change) {
    AN_TRY(apply(call, change, &(an_preferences){0}));
    an_model_location location;
    if (change.model && change.model[0]) {
        AN_TRY(an_model_resolve(call, change.model, &location));
        AN_TRY(an_model_inspect(call, &location));
        change.model = location.view.name;
    }
    pthread_mutex_lock(&call->service->settings_file->changing);
    an_code code = save(call, change);
    pthread_mutex_unlock(&call->service->settings_file->changing);
    return code;
}

static bool copy_text(const json_t *root, const char *name, char *to, size_t size) {
    const json_t *value = an_json_given(root, name);
    if (!value) return true;
    if (!json_is_string(value) || json_string_length(value) >= size) return false;
    strcpy(to, json_string_value(value));
    return true;
}

/* A file that cannot be understood stops the server, since the next save would destroy it. */
static an_code parse_file(const char *path, const an_buffer *text, an_preferences *out, an_error *error) {
    json_t *root;
    json_error_t fault;
    an_code code = an_json_parse(text->data, text->length, 0, &root, &fault);
    if (code == ANNEAL_NO_MEMORY) return an_no_memory(error);
    if (code != ANNEAL_OK) return an_fail(error, ANNEAL_IO, "%s: line %d: %s", path, fault.line, fault.text);
    double version = json_number_value(json_object_get(root, "version"));
    bool fine = copy_text(root, "model", out->model, sizeof out->model) &&
                copy_text(root, "backend", out->backend, sizeof out->backend) &&
                copy_text(root, "fallback", out->fallback, sizeof out->fallback);
    json_decref(root);
    if (version != VERSION)
        return an_fail(error, ANNEAL_UNSUPPORTED, "%s: its \"version\" is %g, and this anneal reads version %d", path,
                       version, VERSION);
    return fine ? ANNEAL_OK
                : an_fail(error, ANNEAL_IO, "%s: \"model\", \"backend\" and \"fallback\" must be names or null", path);
}

static void pass_over(an_service *service, const char *what, const char *why) {
    an_error *note = &service->preferences_note;
    an_error_set(note, ANNEAL_OK, "%s%sthe saved %s is not used: %s", note->message, note->message[0] ? "; " : "", what,
                 why);
}

/* The command line has the last word. */
static void adopt(an_service *service, const an_preferences *saved) {
    an_preferences *now = &service->preferences;
    an_call call = {.service = service, .deadline = INFINITY};
    if (strcmp(now->backend, "auto") != 0) {
        if (strcmp(an_preferences_backends(saved).text, now->backend) != 0)
            pass_over(service, "backend", "--backend is given");
    } else if (check_backends(&call, saved) != ANNEAL_OK) {
        pass_over(service, "backend", call.failure.error.message);
    } else {
        memcpy(now->backend, saved->backend, sizeof now->backend);
        memcpy(now->fallback, saved->fallback, sizeof now->fallback);
    }
    an_model_location location;
    if (!saved->model[0]) return;
    if (an_model_resolve(&call, saved->model, &location) != ANNEAL_OK)
        pass_over(service, "model", call.failure.error.message);
    else if (location.view.source == AN_MODEL_IN_HUB_CACHE && service->settings.model_count)
        pass_over(service, "model", "the command line names others");
    else
        memcpy(now->model, saved->model, sizeof now->model);
}

an_code an_settings_file_open(an_service *service, an_error *error) {
    const an_service_settings *settings = &service->settings;
    an_settings_file *file = malloc(sizeof *file);
    if (!file) return an_no_memory(error);
    *file = (an_settings_file){.changing = PTHREAD_MUTEX_INITIALIZER, .saved.backend = "auto"};
    service->settings_file = file;
    if (strlen(settings->backend) >= sizeof service->preferences.backend)
        return an_fail(error, ANNEAL_INVALID, "the backend list is longer than %zu bytes",
                       sizeof service->preferences.backend - 1);
    strcpy(service->preferences.backend, settings->backend);
    if (settings->model_count)
        (void)snprintf(service->preferences.model, sizeof service->preferences.model, "%s", settings->models[0].name);
    if (settings->settings_file) {
        file->path = strdup(settings->settings_file);
    } else {
        an_code found = an_config_path("settings.json", &file->path, error);
        if (found == ANNEAL_NOT_FOUND) return ANNEAL_OK;
    }
    if (!file->path) return an_no_memory(error);
    an_buffer text = {0};
    an_code code = an_read_text(file->path, LARGEST_FILE, &text, error);
    if (code == ANNEAL_OK) code = parse_file(file->path, &text, &file->saved, error);
    if (code == ANNEAL_OK) adopt(service, &file->saved);
    an_buffer_free(&text);
    return code == ANNEAL_NOT_FOUND ? ANNEAL_OK : code;
}

void an_settings_file_close(an_service *service) {
    an_settings_file *file = service->settings_file;
    if (!file) return;
    free(file->path);
    pthread_mutex_destroy(&file->changing);
    free(file);
}
