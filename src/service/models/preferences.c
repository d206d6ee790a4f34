/* preferences.c: the default model and the backends for chat, and the file that keeps them.
 *
 *     {"version": 1, "model": NAME or null, "backend": LIST, "fallback": NAME or null} */
#include <stdlib.h>

#include "backend/record.h"
#include "service/fleet/front.h"

enum { VERSION = 1, LARGEST_FILE = 64 << 10 };

an_preferences an_preferences_of(an_service *service) {
    pthread_mutex_lock(&service->lock);
    an_preferences now = service->chat.preferences;
    pthread_mutex_unlock(&service->lock);
    return now;
}

const char *an_preferences_note(const an_service *service) { return service->chat.note.message; }

an_backend_list an_list_of(const an_preferences *p) {
    an_backend_list list;
    (void)snprintf(list.text, sizeof list.text, "%s%s%s", p->backend, p->fallback[0] ? "," : "", p->fallback);
    return list;
}

static an_code check_backends(an_call *call, const an_preferences *p) {
    an_choices choices = {0};
    const an_registry *registry = &call->service->registry;
    AN_TRY(an_in_field(call, an_choices_read(&choices, p->backend, registry, AN_ERROR(call)), "backend"));
    if (p->fallback[0])
        AN_TRY(an_in_field(call, an_choices_read(&choices, p->fallback, registry, AN_ERROR(call)), "fallback"));
    return an_in_field(call, an_choices_check(&choices, AN_ERROR(call)), "backend");
}

void an_prefer(an_service *service, const an_preferences *wanted) {
    an_call call = {.service = service};
    an_place_of_model old, next;
    bool had = an_locate(&call, NULL, &old) == ANNEAL_OK;
    pthread_mutex_lock(&service->lock);
    bool same_backends = strcmp(an_list_of(&service->chat.preferences).text, an_list_of(wanted).text) == 0;
    service->chat.preferences = *wanted;
    pthread_mutex_unlock(&service->lock);
    if (!same_backends)
        an_retire(service, NULL);
    else if (had && (an_locate(&call, NULL, &next) != ANNEAL_OK || strcmp(old.folder, next.folder) != 0))
        an_retire(service, old.folder);
}

/* ---- The file ---- */

static an_code write_file(an_call *call, const an_preferences *p) {
    const char *path = call->service->chat.settings_file;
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
    if (!text || (size_t)snprintf(to, size, "%s", text) < size) return ANNEAL_OK;
    return an_malformed(call, name, "it is longer than %zu bytes", size - 1);
}

static an_code apply(an_call *call, an_preference_change change, an_preferences *p) {
    AN_TRY(change_one(call, "model", change.model, p->model, sizeof p->model));
    AN_TRY(change_one(call, "backend", change.backend, p->backend, sizeof p->backend));
    return change_one(call, "fallback", change.fallback, p->fallback, sizeof p->fallback);
}

/* With `preferring` held. The file may differ from what is in force, since the command line overrules it, and each
 * keeps what the change does not name. */
static an_code save(an_call *call, an_preference_change change) {
    an_service *service = call->service;
    an_preferences now = an_preferences_of(service), saved = service->chat.saved;
    AN_TRY(apply(call, change, &now));
    AN_TRY(apply(call, change, &saved));
    if (change.backend || change.fallback) AN_TRY(check_backends(call, &now));
    AN_TRY(write_file(call, &saved));
    service->chat.saved = saved;
    an_prefer(service, &now);
    return ANNEAL_OK;
}

an_code an_save_preferences(an_call *call, an_preference_change change) {
    if (call->service->fleet) return an_not_on_a_front(call, "change the settings for chat");
    AN_TRY(apply(call, change, &(an_preferences){0}));
    an_place_of_model place;
    if (change.model && change.model[0]) {
        AN_TRY(an_locate(call, change.model, &place));
        AN_TRY(an_inspect(call, &place));
        change.model = place.view.name;
    }
    pthread_mutex_lock(&call->service->chat.preferring);
    an_code code = save(call, change);
    pthread_mutex_unlock(&call->service->chat.preferring);
    return code;
}

static bool copy_text(const json_t *root, const char *name, char *to, size_t size) {
    const json_t *value = an_json_given(root, name);
    if (!value) return true;
    return json_is_string(value) && (size_t)snprintf(to, size, "%s", json_string_value(value)) < size;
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
    an_error *note = &service->chat.note;
    an_error_set(note, ANNEAL_OK, "%s%sthe saved %s is not used: %s", note->message, note->message[0] ? "; " : "", what,
                 why);
}

/* The command line has the last word. */
static void adopt(an_service *service, const an_preferences *saved) {
    an_preferences *now = &service->chat.preferences;
    an_call call = {.service = service};
    if (strcmp(now->backend, "auto") != 0) {
        if (strcmp(an_list_of(saved).text, now->backend) != 0) pass_over(service, "backend", "--backend is given");
    } else if (check_backends(&call, saved) != ANNEAL_OK) {
        pass_over(service, "backend", call.failure.error.message);
    } else {
        memcpy(now->backend, saved->backend, sizeof now->backend);
        memcpy(now->fallback, saved->fallback, sizeof now->fallback);
    }
    an_place_of_model place;
    if (!saved->model[0]) return;
    if (an_locate(&call, saved->model, &place) != ANNEAL_OK)
        pass_over(service, "model", call.failure.error.message);
    else if (place.view.source == AN_IN_CACHE && service->settings.model_count)
        pass_over(service, "model", "the command line names others");
    else
        memcpy(now->model, saved->model, sizeof now->model);
}

an_code an_read_preferences(an_service *service, an_error *error) {
    const an_service_settings *settings = &service->settings;
    an_chat_state *chat = &service->chat;
    if ((size_t)snprintf(chat->preferences.backend, sizeof chat->preferences.backend, "%s", settings->backend) >=
        sizeof chat->preferences.backend)
        return an_fail(error, ANNEAL_INVALID, "the backend list is longer than %zu bytes",
                       sizeof chat->preferences.backend - 1);
    if (settings->model_count)
        (void)snprintf(chat->preferences.model, sizeof chat->preferences.model, "%s", settings->models[0].name);
    if (!settings->settings_file && an_config_path("settings.json", &chat->settings_file, error) == ANNEAL_NOT_FOUND)
        return ANNEAL_OK;
    if (settings->settings_file) chat->settings_file = strdup(settings->settings_file);
    if (!chat->settings_file) return an_no_memory(error);
    an_buffer text = {0};
    an_code code = an_read_text(chat->settings_file, LARGEST_FILE, &text, error);
    if (code == ANNEAL_OK) code = parse_file(chat->settings_file, &text, &chat->saved, error);
    if (code == ANNEAL_OK) adopt(service, &chat->saved);
    an_buffer_free(&text);
    return code == ANNEAL_NOT_FOUND ? ANNEAL_OK : code;
}
