/* residents.c: the models in memory. A load runs on the thread of the first caller that needs it. A model is never
 * taken from under a request: it is retired, and its last user frees it. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "api/model.h"
#include "base/clock.h"
#include "base/file.h"
#include "service/fleet/front.h"

static const double LONGEST_SLEEP = 0.05;

/* ---- With the lock held ---- */

static an_resident *find(an_service *service, const char *folder, bool text_only) {
    an_resident *r = service->chat.residents;
    while (r && (r->retired || r->text_only != text_only || strcmp(r->place.folder, folder) != 0)) r = r->next;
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
static void update_views(an_service *service) {
    for (an_resident *r = service->chat.residents; r; r = r->next) {
        an_model_view *view = &r->place.view;
        if (r->model && (!r->retired || view->users)) measure(r);
        strcpy(view->state, r->retired ? "unloading" : r->model ? "loaded" : "loading");
        view->expires_in = view->users ? r->keep_s : fmax(r->idle_since + r->keep_s - an_now(), 0);
        view->is_default = strcmp(view->name, service->chat.preferences.model) == 0;
    }
}

/* It may let the lock go for a time. The model counts against the limit until its memory is back. */
static void retire(an_service *service, an_resident *r) {
    r->retired = true;
    if (r->place.view.users) return;
    pthread_mutex_unlock(&service->lock);
    if (r->model && !r->text_only)
        an_record_event(service->settings.telemetry, "model_unloaded", json_pack("{s:s}", "model", r->place.view.name));
    anneal_model_free(r->model);
    an_budget_leave(&r->tenant);
    pthread_mutex_lock(&service->lock);
    an_resident **link = &service->chat.residents;
    while (*link != r) link = &(*link)->next;
    *link = r->next;
    free(r);
    pthread_cond_broadcast(&service->chat.changed);
}

/* The least recently used, of the idle ones if there are any. */
static an_resident *first_to_go(an_service *service, const an_resident *spared) {
    an_resident *best = NULL;
    for (an_resident *r = service->chat.residents; r; r = r->next) {
        if (r == spared || r->retired || !r->model) continue;
        int busier = best ? !!r->place.view.users - !!best->place.view.users : -1;
        if (busier < 0 || (busier == 0 && r->idle_since < best->idle_since)) best = r;
    }
    return best;
}

static bool has_retired(const an_service *service, const an_resident *spared) {
    for (const an_resident *r = service->chat.residents; r; r = r->next)
        if (r != spared && r->retired) return true;
    return false;
}

static an_code await_change(an_call *call) {
    an_wait(&call->service->chat.changed, &call->service->lock, LONGEST_SLEEP);
    return an_call_check(call);
}

/* One step towards room for `r`. Even a busy model is retired if nothing else helps, or it could keep this one out for
 * ever, but never for the sake of a tokenizer. */
static an_code displace_another(an_call *call, const an_resident *r) {
    an_service *service = call->service;
    an_resident *victim = first_to_go(service, r);
    if (!victim || (victim->place.view.users && has_retired(service, r))) return await_change(call);
    if (r->text_only && !victim->text_only && victim->place.view.users)
        return an_refuse(call, AN_BUSY, "the models that are in use leave no room for another's tokenizer");
    retire(service, victim);
    return ANNEAL_OK;
}

static uint64_t most_awaited(const an_service *service) {
    uint64_t most = 0;
    for (const an_resident *r = service->chat.residents; r; r = r->next) most = an_max(most, r->awaited);
    return most;
}

static bool caches_have_given_way(an_service *service) {
    pthread_mutex_unlock(&service->lock);
    bool fits = an_budget_press(&service->chat.budget);
    pthread_mutex_lock(&service->lock);
    return fits;
}

static an_code make_room(an_call *call, an_resident *r, uint64_t text_bytes, uint64_t model_bytes) {
    while (!an_budget_reserve(&r->tenant, text_bytes, model_bytes, most_awaited(call->service)))
        AN_TRY(displace_another(call, r));
    r->place.view.held_bytes = model_bytes;
    while (!caches_have_given_way(call->service)) AN_TRY(await_change(call));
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

/* The tokenizer's file is read whole, and its tables take about as much again, as does the tree that constraints use.
 */
static uint64_t estimate_text(const char *folder) {
    enum { BYTES_PER_BYTE = 3 };
    char *path = an_path_join(folder, "tokenizer.json");
    struct stat status;
    bool found = path && stat(path, &status) == 0;
    free(path);
    return found ? (uint64_t)status.st_size * BYTES_PER_BYTE : 0;
}

static bool is_still_wanted(double fraction, void *call) {
    (void)fraction;
    return an_call_check(call) == ANNEAL_OK;
}

static an_code load_folder(an_call *call, an_resident *r, const an_place_of_model *place, anneal_model **out) {
    an_preferences preferences = an_preferences_of(call->service);
    an_backend_list list = an_list_of(&preferences);
    anneal_load_options options = call->service->settings.load;
    options.backend = list.text;
    options.text_only = r->text_only;
    options.progress = is_still_wanted;
    options.progress_user = call;
    an_error error;
    anneal_model *model = anneal_model_new();
    if (model) model->tenant = &r->tenant;
    an_code code = model ? anneal_load(model, place->folder, &options, &error) : an_no_memory(&error);
    if (code != ANNEAL_OK) anneal_model_free(model);
    *out = code == ANNEAL_OK ? model : NULL;
    if (code == ANNEAL_OK || code == ANNEAL_CANCELLED) return code;
    if (code == ANNEAL_INVALID || code == ANNEAL_NOT_FOUND) call->failure.reason = AN_REFUSED;
    return an_fail(AN_ERROR(call), code, "%.200s cannot be loaded: %s", place->view.name, error.message);
}

/* With the lock held, which it lets go for the slow parts. A model that comes out larger than `weights`, and so takes
 * room that others have been promised, is freed again. Then `weights` gets its real size. */
static an_code load_within(an_call *call, an_resident *r, uint64_t text, uint64_t *weights, anneal_model **out) {
    an_service *service = call->service;
    an_place_of_model place = r->place;
    AN_TRY(make_room(call, r, text, *weights));
    pthread_mutex_unlock(&service->lock);
    anneal_info *info = NULL;
    an_code code = load_folder(call, r, &place, out);
    if (code == ANNEAL_OK) code = anneal_describe(*out, &info, AN_ERROR(call));
    uint64_t held = info ? info->held_bytes : 0;
    anneal_info_free(info);
    pthread_mutex_lock(&service->lock);
    if (code == ANNEAL_OK && held <= *weights) return code;
    if (code == ANNEAL_OK && an_budget_reserve(&r->tenant, text, held, most_awaited(service))) {
        (void)caches_have_given_way(service); /* those in a step do so at their next */
        return code;
    }
    pthread_mutex_unlock(&service->lock);
    anneal_model_free(*out);
    *out = NULL;
    an_budget_vacate(&r->tenant);
    pthread_mutex_lock(&service->lock);
    *weights = held;
    return code;
}

static an_code too_large(an_call *call, const an_resident *r, uint64_t bytes) {
    return an_refuse(call, AN_TOO_LARGE, "%.200s needs about %" PRIu64 " bytes, and the memory limit is %" PRIu64,
                     r->place.view.name, bytes, call->service->settings.load.memory_limit);
}

/* With the lock held, likewise. Nothing is unloaded for a folder that fails validation. */
static an_code load(an_call *call, an_resident *r) {
    an_service *service = call->service;
    an_place_of_model place = r->place;
    pthread_mutex_unlock(&service->lock);
    an_code code = r->text_only ? ANNEAL_OK : an_inspect(call, &place);
    uint64_t text = estimate_text(place.folder);
    pthread_mutex_lock(&service->lock);
    AN_TRY(code);
    r->place = place;
    uint64_t weights = r->text_only ? 0 : estimate(&place.view, &service->settings.load);
    uint64_t limit = service->settings.load.memory_limit;
    if (text + weights / 2 > limit) return too_large(call, r, text + weights);
    weights = an_min(weights, limit - text);
    anneal_model *model = NULL;
    while (!model) {
        if (text + weights > limit) return too_large(call, r, text + weights);
        AN_TRY(load_within(call, r, text, &weights, &model));
    }
    r->model = model;
    pthread_cond_broadcast(&service->chat.changed);
    if (r->text_only) return ANNEAL_OK;
    service->usage.loads++;
    pthread_mutex_unlock(&service->lock);
    an_record_event(service->settings.telemetry, "model_loaded", json_pack("{s:s}", "model", place.view.name));
    pthread_mutex_lock(&service->lock);
    return ANNEAL_OK;
}

static an_resident *add_resident(an_service *service, const an_place_of_model *place, bool text_only) {
    an_resident *r = malloc(sizeof *r);
    if (!r) return NULL;
    int32_t ttl = service->settings.model_ttl;
    *r = (an_resident){service->chat.residents, *place, .text_only = text_only};
    if (!text_only) r->keep_s = ttl ? (double)ttl : INFINITY;
    an_budget_join(&service->chat.budget, &r->tenant);
    service->chat.residents = r;
    return r;
}

static an_code acquire(an_call *call, const an_place_of_model *place, bool text_only, an_resident **out) {
    an_service *service = call->service;
    an_resident *r;
    while ((r = find(service, place->folder, text_only)) && !r->model) AN_TRY(await_change(call));
    if (!r && !(r = add_resident(service, place, text_only))) return an_no_memory(AN_ERROR(call));
    r->place.view.users++;
    r->idle_since = an_now();
    an_code code = r->model ? ANNEAL_OK : load(call, r);
    if (code == ANNEAL_OK) {
        *out = r;
        return code;
    }
    r->place.view.users--;
    retire(service, r);
    return code;
}

/* ---- Interface ---- */

an_code an_acquire(an_call *call, const an_place_of_model *place, an_resident **out) {
    *out = NULL;
    pthread_mutex_lock(&call->service->lock);
    an_code code = acquire(call, place, false, out);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

an_code an_acquire_text(an_call *call, const an_place_of_model *place, an_resident **out) {
    *out = NULL;
    pthread_mutex_lock(&call->service->lock);
    const an_resident *whole = find(call->service, place->folder, false);
    an_code code = acquire(call, place, !whole || !whole->model, out);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

an_code an_await_pages(an_call *call, an_resident *r, uint64_t bytes, bool *displaced) {
    an_service *service = call->service;
    an_code code = ANNEAL_OK;
    *displaced = false;
    pthread_mutex_lock(&service->lock);
    r->awaited = an_max(r->awaited, bytes);
    while (code == ANNEAL_OK && !*displaced && !an_budget_has_room(&service->chat.budget, bytes)) {
        *displaced = r->retired;
        if (!*displaced) code = displace_another(call, r);
    }
    pthread_mutex_unlock(&service->lock);
    return code;
}

void an_let_go(an_service *service, an_resident *r, double keep_s) {
    if (!r) return;
    pthread_mutex_lock(&service->lock);
    if (!isnan(keep_s)) r->keep_s = keep_s;
    r->idle_since = an_now();
    bool idle = !--r->place.view.users;
    if (idle) r->awaited = 0;
    if (idle && (r->retired || r->keep_s == 0)) retire(service, r);
    pthread_cond_broadcast(&service->chat.changed);
    pthread_mutex_unlock(&service->lock);
    an_prune_residents(service, an_now());
}

/* A reply with no budget has outgrown what the other models leave, or a model has grown by falling back. */
static an_resident *in_the_way(an_service *service) {
    an_resident *crowded = service->chat.residents;
    while (crowded && !(crowded->place.view.users && an_budget_is_crowded(&crowded->tenant))) crowded = crowded->next;
    if ((!crowded && an_budget_has_room(&service->chat.budget, 0)) || has_retired(service, crowded)) return NULL;
    an_resident *victim = first_to_go(service, crowded);
    return victim && (crowded || !victim->place.view.users) ? victim : NULL;
}

void an_prune_residents(an_service *service, double now) {
    pthread_mutex_lock(&service->lock);
    for (an_resident *r = service->chat.residents; r;) {
        bool expired = !r->retired && !r->place.view.users && r->idle_since + r->keep_s <= now;
        if (expired) retire(service, r);
        r = expired ? service->chat.residents : r->next;
    }
    for (an_resident *r; (r = in_the_way(service));) retire(service, r);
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
    update_views(service);
    for (const an_resident *r = service->chat.residents; r; r = r->next)
        if (!r->text_only) visit(&r->place.view, user);
    pthread_mutex_unlock(&service->lock);
    return ANNEAL_OK;
}

void an_look_up_resident(an_service *service, an_place_of_model *place) {
    pthread_mutex_lock(&service->lock);
    update_views(service);
    const an_resident *r = service->chat.residents; /* the newest comes first */
    while (r && (r->text_only || strcmp(r->place.folder, place->folder) != 0)) r = r->next;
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
