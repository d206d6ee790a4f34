/* residents.c: the models in memory. A load runs on the thread of the first caller that needs it. A model is never
 * taken from under a request: it is retired, and its last user frees it. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "service/fleet/front.h"

static const double LONGEST_SLEEP = 0.05;

/* ---- With the lock held ---- */

static an_resident *find(an_service *service, const char *folder) {
    an_resident *r = service->chat.residents;
    while (r && (r->retired || strcmp(r->place.folder, folder) != 0)) r = r->next;
    return r;
}

static void measure(an_resident *r) {
    an_model_view *view = &r->place.view;
    anneal_info *info;
    if (anneal_describe(r->model, &info, NULL) != ANNEAL_OK) return;
    view->held_bytes = info->held_bytes;
    view->context = info->context;
    view->can_think = info->can_think;
    view->can_call_tools = info->can_call_tools;
    (void)snprintf(view->backend, sizeof view->backend, "%s", info->backend);
    anneal_info_free(info);
}

/* Brings every view up to date. A retired model with no user is being freed. */
static uint64_t count_bytes(an_service *service) {
    uint64_t total = 0;
    for (an_resident *r = service->chat.residents; r; r = r->next) {
        an_model_view *view = &r->place.view;
        if (r->model && (!r->retired || view->users)) measure(r);
        strcpy(view->state, r->retired ? "unloading" : r->model ? "loaded" : "loading");
        view->expires_in = view->users ? r->keep_s : fmax(r->idle_since + r->keep_s - an_now(), 0);
        view->is_default = strcmp(view->name, service->chat.preferences.model) == 0;
        total += view->held_bytes;
    }
    return total;
}

/* It may let the lock go for a time. The model counts against the limit until its memory is back. */
static void retire(an_service *service, an_resident *r) {
    r->retired = true;
    if (r->place.view.users) return;
    pthread_mutex_unlock(&service->lock);
    if (r->model)
        an_record_event(service->settings.telemetry, "model_unloaded", json_pack("{s:s}", "model", r->place.view.name));
    anneal_model_free(r->model);
    pthread_mutex_lock(&service->lock);
    an_resident **link = &service->chat.residents;
    while (*link != r) link = &(*link)->next;
    *link = r->next;
    free(r);
    pthread_cond_broadcast(&service->chat.changed);
}

/* The least recently used, of the idle ones if there are any. */
static an_resident *first_to_go(an_service *service) {
    an_resident *best = NULL;
    for (an_resident *r = service->chat.residents; r; r = r->next) {
        if (r->retired || !r->model) continue;
        int busier = best ? !!r->place.view.users - !!best->place.view.users : -1;
        if (busier < 0 || (busier == 0 && r->idle_since < best->idle_since)) best = r;
    }
    return best;
}

static bool has_retired(const an_service *service) {
    for (const an_resident *r = service->chat.residents; r; r = r->next)
        if (r->retired) return true;
    return false;
}

static an_code await_change(an_call *call) {
    an_wait(&call->service->chat.changed, &call->service->lock, LONGEST_SLEEP);
    return an_call_check(call);
}

/* Even a busy model is retired if nothing else helps, or it could keep this one out for ever. */
static an_code make_room(an_call *call, an_resident *r, uint64_t bytes) {
    an_service *service = call->service;
    while (count_bytes(service) + bytes > service->settings.load.memory_limit) {
        an_resident *victim = first_to_go(service);
        if (victim && (!victim->place.view.users || !has_retired(service)))
            retire(service, victim);
        else
            AN_TRY(await_change(call));
    }
    r->place.view.held_bytes = bytes;
    return ANNEAL_OK;
}

/* ---- Loading ---- */

/* A little over what the weights will take. The head is held twice, and a step's buffers come on top. */
static uint64_t estimate(const an_model_view *view, const anneal_load_options *options) {
    double bytes = (double)view->stored_bytes;
    if (options->weights != ANNEAL_WEIGHTS_EXACT)
        bytes = (double)view->parameters * (options->weights == ANNEAL_WEIGHTS_INT8 ? 1.1 : 0.7);
    return (uint64_t)(bytes * 1.2);
}

static bool is_still_wanted(double fraction, void *call) {
    (void)fraction;
    return an_call_check(call) == ANNEAL_OK;
}

static an_code load_weights(an_call *call, const an_place_of_model *place, anneal_model **out) {
    an_preferences preferences = an_preferences_of(call->service);
    an_backend_list list = an_list_of(&preferences);
    anneal_load_options options = call->service->settings.load;
    options.backend = list.text;
    options.progress = is_still_wanted;
    options.progress_user = call;
    an_error error;
    anneal_model *model = anneal_model_new();
    an_code code = model ? anneal_load(model, place->folder, &options, &error) : an_no_memory(&error);
    if (code != ANNEAL_OK) anneal_model_free(model);
    *out = code == ANNEAL_OK ? model : NULL;
    if (code == ANNEAL_OK || code == ANNEAL_CANCELLED) return code;
    if (code == ANNEAL_INVALID || code == ANNEAL_NOT_FOUND) call->failure.reason = AN_REFUSED;
    return an_fail(AN_ERROR(call), code, "%.200s cannot be loaded: %s", place->view.name, error.message);
}

/* With the lock held, which it lets go for the slow parts. Nothing is unloaded for a folder that fails validation. */
static an_code load(an_call *call, an_resident *r) {
    an_service *service = call->service;
    an_place_of_model place = r->place;
    pthread_mutex_unlock(&service->lock);
    an_code code = an_inspect(call, &place);
    pthread_mutex_lock(&service->lock);
    AN_TRY(code);
    uint64_t needed = estimate(&place.view, &service->settings.load), limit = service->settings.load.memory_limit;
    if (needed / 2 > limit)
        return an_refuse(call, AN_TOO_LARGE, "%.200s needs about %" PRIu64 " bytes, and the memory limit is %" PRIu64,
                         place.view.name, needed, limit);
    r->place = place;
    AN_TRY(make_room(call, r, an_min(needed, limit)));
    pthread_mutex_unlock(&service->lock);
    anneal_model *model;
    code = load_weights(call, &place, &model);
    if (model)
        an_record_event(service->settings.telemetry, "model_loaded", json_pack("{s:s}", "model", place.view.name));
    pthread_mutex_lock(&service->lock);
    r->model = model;
    service->usage.loads += model != NULL;
    pthread_cond_broadcast(&service->chat.changed);
    return code;
}

static an_code acquire(an_call *call, const an_place_of_model *place, an_resident **out) {
    an_service *service = call->service;
    an_resident *r;
    while ((r = find(service, place->folder)) && !r->model) AN_TRY(await_change(call));
    if (!r) {
        if (!(r = malloc(sizeof *r))) return an_no_memory(AN_ERROR(call));
        int32_t ttl = service->settings.model_ttl;
        *r = (an_resident){service->chat.residents, *place, .keep_s = ttl ? (double)ttl : INFINITY};
        service->chat.residents = r;
    }
    r->place.view.users++;
    r->idle_since = an_now();
    an_code code = r->model ? ANNEAL_OK : load(call, r);
    *out = code == ANNEAL_OK ? r : NULL;
    if (code != ANNEAL_OK) r->place.view.users--, retire(service, r);
    return code;
}

/* ---- Interface ---- */

an_code an_acquire(an_call *call, const an_place_of_model *place, an_resident **out) {
    *out = NULL;
    pthread_mutex_lock(&call->service->lock);
    an_code code = acquire(call, place, out);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

an_resident *an_acquire_if_loaded(an_service *service, const an_place_of_model *place) {
    pthread_mutex_lock(&service->lock);
    an_resident *r = find(service, place->folder);
    if (r && !r->model) r = NULL;
    if (r) r->place.view.users++;
    pthread_mutex_unlock(&service->lock);
    return r;
}

void an_let_go(an_service *service, an_resident *r, double keep_s) {
    if (!r) return;
    pthread_mutex_lock(&service->lock);
    if (!isnan(keep_s)) r->keep_s = keep_s;
    r->idle_since = an_now();
    if (!--r->place.view.users && (r->retired || r->keep_s == 0)) retire(service, r);
    pthread_cond_broadcast(&service->chat.changed);
    pthread_mutex_unlock(&service->lock);
    an_prune_residents(service, an_now());
}

void an_prune_residents(an_service *service, double now) {
    pthread_mutex_lock(&service->lock);
    for (an_resident *r = service->chat.residents; r;) {
        bool expired = !r->retired && !r->place.view.users && r->idle_since + r->keep_s <= now;
        if (expired) retire(service, r);
        r = expired ? service->chat.residents : r->next;
    }
    /* Caches have grown since the models were loaded. */
    for (an_resident *r; count_bytes(service) > service->settings.load.memory_limit && !has_retired(service) &&
                         (r = first_to_go(service)) && !r->place.view.users;)
        retire(service, r);
    pthread_mutex_unlock(&service->lock);
}

void an_retire(an_service *service, const char *folder) {
    pthread_mutex_lock(&service->lock);
    for (an_resident *r = service->chat.residents; r;) {
        bool goes = !r->retired && (!folder || strcmp(r->place.folder, folder) == 0);
        if (goes) retire(service, r);
        r = goes ? service->chat.residents : r->next;
    }
    pthread_mutex_unlock(&service->lock);
}

an_code an_each_resident(an_call *call, an_model_visit_fn *visit, void *user) {
    an_service *service = call->service;
    if (service->fleet) return an_fleet_each_model(call, true, visit, user);
    pthread_mutex_lock(&service->lock);
    count_bytes(service);
    for (const an_resident *r = service->chat.residents; r; r = r->next) visit(&r->place.view, user);
    pthread_mutex_unlock(&service->lock);
    return ANNEAL_OK;
}

void an_look_up_resident(an_service *service, an_place_of_model *place) {
    pthread_mutex_lock(&service->lock);
    count_bytes(service);
    const an_resident *r = service->chat.residents; /* the newest comes first */
    while (r && strcmp(r->place.folder, place->folder) != 0) r = r->next;
    if (r && r->model) {
        an_model_view view = r->place.view;
        memcpy(view.name, place->view.name, sizeof view.name);
        view.source = place->view.source;
        view.is_default = place->view.is_default;
        place->view = view;
    } else if (r) {
        strcpy(place->view.state, r->place.view.state);
    }
    pthread_mutex_unlock(&service->lock);
}
