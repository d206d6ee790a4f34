#include "service/models/model_cache.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"
#include "service/models/model_eviction.h"
#include "service/models/model_load.h"

an_code an_model_cache_open(an_service *service, an_error *error) {
    service->model_cache = malloc(sizeof *service->model_cache);
    if (!service->model_cache) return an_no_memory(error);
    *service->model_cache = (an_model_cache){.budget = an_budget_of(service->settings.load.memory_limit),
                                             .changed = PTHREAD_COND_INITIALIZER};
    return ANNEAL_OK;
}

void an_model_cache_close(an_service *service) {
    an_model_cache *cache = service->model_cache;
    if (!cache) return;
    an_model_cache_retire(service, NULL);
    AN_ASSERT(!cache->models);
    an_budget_free(&cache->budget);
    pthread_cond_destroy(&cache->changed);
    free(cache);
}

/* ---- Acquiring. The static functions here and below need the service's lock. ---- */

static an_cached_model *find(const an_service *service, const char *folder, bool text_only) {
    for (an_cached_model *m = service->model_cache->models; m; m = m->next)
        if (!m->retired && m->text_only == text_only && strcmp(m->location.folder, folder) == 0) return m;
    return NULL;
}

/* NULL if memory ran out. A tokenizer alone is kept for no time at all. */
static an_cached_model *add(an_service *service, const an_model_location *location, bool text_only) {
    an_model_cache *cache = service->model_cache;
    an_cached_model *m = malloc(sizeof *m);
    if (!m) return NULL;
    int32_t ttl = service->settings.model_ttl;
    *m = (an_cached_model){.next = cache->models, .location = *location, .text_only = text_only};
    if (!text_only) m->keep_s = ttl ? (double)ttl : INFINITY;
    an_budget_join(&cache->budget, &m->tenant);
    cache->models = m;
    return m;
}

static an_code acquire(an_call *call, const an_model_location *location, bool text_only, an_cached_model **out) {
    an_service *service = call->service;
    an_cached_model *m = find(service, location->folder, text_only);
    while (m && !m->model) { /* another request is loading it */
        AN_TRY(an_eviction_await_change(call));
        m = find(service, location->folder, text_only);
    }
    if (!m) m = add(service, location, text_only);
    if (!m) return an_no_memory(AN_ERROR(call));
    m->users++;
    m->idle_since = an_now();
    an_code code = m->model ? ANNEAL_OK : an_model_load_cached(call, m);
    if (code == ANNEAL_OK) {
        *out = m;
        return code;
    }
    m->users--;
    an_eviction_retire(service, m);
    return code;
}

an_code an_model_cache_acquire(an_call *call, const an_model_location *location, an_cached_model **out) {
    *out = NULL;
    pthread_mutex_lock(&call->service->lock);
    an_code code = acquire(call, location, false, out);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

an_code an_model_cache_acquire_text(an_call *call, const an_model_location *location, an_cached_model **out) {
    *out = NULL;
    pthread_mutex_lock(&call->service->lock);
    const an_cached_model *whole = find(call->service, location->folder, false);
    an_code code = acquire(call, location, !whole || !whole->model, out);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

anneal_model *an_model_cache_handle(const an_cached_model *m) { return m->model; }

an_code an_model_cache_await_pages(an_call *call, an_cached_model *m, uint64_t bytes, bool *displaced) {
    an_service *service = call->service;
    an_code code = ANNEAL_OK;
    *displaced = false;
    pthread_mutex_lock(&service->lock);
    m->awaited_bytes = an_max(m->awaited_bytes, bytes);
    while (code == ANNEAL_OK && !an_budget_has_room(&service->model_cache->budget, bytes)) {
        *displaced = m->retired;
        if (*displaced) break;
        code = an_eviction_displace_another(call, m);
    }
    pthread_mutex_unlock(&service->lock);
    return code;
}

/* ---- Releasing ---- */

void an_model_cache_release(an_service *service, an_cached_model *m, double keep_s) {
    if (!m) return;
    pthread_mutex_lock(&service->lock);
    AN_ASSERT(m->users > 0);
    if (!isnan(keep_s)) m->keep_s = keep_s;
    m->idle_since = an_now();
    m->users--;
    if (!m->users) m->awaited_bytes = 0;
    if (!m->users && (m->retired || m->keep_s == 0)) an_eviction_retire(service, m);
    pthread_cond_broadcast(&service->model_cache->changed);
    an_eviction_prune(service);
    pthread_mutex_unlock(&service->lock);
}

static an_cached_model *first_not_retired(const an_service *service, const char *folder) {
    for (an_cached_model *m = service->model_cache->models; m; m = m->next)
        if (!m->retired && (!folder || strcmp(m->location.folder, folder) == 0)) return m;
    return NULL;
}

/* Retiring lets the lock go, so the list is searched again after each. */
void an_model_cache_retire(an_service *service, const char *folder) {
    pthread_mutex_lock(&service->lock);
    for (an_cached_model *m = first_not_retired(service, folder); m; m = first_not_retired(service, folder))
        an_eviction_retire(service, m);
    pthread_mutex_unlock(&service->lock);
}

void an_model_cache_prune(an_service *service) {
    pthread_mutex_lock(&service->lock);
    an_eviction_prune(service);
    pthread_mutex_unlock(&service->lock);
}

/* ---- Views ---- */

static void describe_loaded(anneal_model *model, an_model_view *view) {
    anneal_info *info;
    if (anneal_describe(model, &info, NULL) != ANNEAL_OK) return;
    view->held_bytes = info->held_bytes;
    view->context = info->context;
    view->can_think = info->can_think;
    view->can_call_tools = info->can_call_tools;
    (void)snprintf(view->backend, sizeof view->backend, "%s", info->backend);
    anneal_info_free(info);
}

static const char *state_of(const an_cached_model *m) {
    if (m->retired) return "unloading";
    return m->model ? "loaded" : "loading";
}

static const an_model_view *current_view(const an_service *service, an_cached_model *m) {
    an_model_view *view = &m->location.view;
    bool is_being_freed = m->retired && !m->users;
    if (m->model && !is_being_freed) describe_loaded(m->model, view);
    strcpy(view->state, state_of(m));
    view->users = m->users;
    view->expires_in = m->users ? m->keep_s : fmax(m->idle_since + m->keep_s - an_now(), 0);
    view->is_default = strcmp(view->name, service->preferences.model) == 0;
    return view;
}

void an_model_cache_each(an_service *service, an_model_visit_fn *visit, void *user) {
    pthread_mutex_lock(&service->lock);
    for (an_cached_model *m = service->model_cache->models; m; m = m->next)
        if (!m->text_only) visit(current_view(service, m), user);
    pthread_mutex_unlock(&service->lock);
}

/* A folder can have a retired entry and a newer one. The newer comes first. */
void an_model_cache_look_up(an_service *service, an_model_location *location) {
    pthread_mutex_lock(&service->lock);
    an_cached_model *m = service->model_cache->models;
    while (m && (m->text_only || strcmp(m->location.folder, location->folder) != 0)) m = m->next;
    if (m && m->model) {
        /* It may have been loaded under another name. */
        an_model_view view = *current_view(service, m);
        memcpy(view.name, location->view.name, sizeof view.name);
        view.source = location->view.source;
        view.is_default = location->view.is_default;
        location->view = view;
    } else if (m) {
        strcpy(location->view.state, state_of(m));
    }
    pthread_mutex_unlock(&service->lock);
}
