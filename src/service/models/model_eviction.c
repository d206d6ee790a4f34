#include "service/models/model_eviction.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"

static const double LONGEST_SLEEP = 0.05; /* nothing wakes a waiter whose client has left */

/* The model counts against the limit until its memory is back. */
void an_eviction_retire(an_service *service, an_cached_model *m) {
    an_model_cache *cache = service->model_cache;
    m->retired = true;
    if (m->users) return;
    pthread_mutex_unlock(&service->lock);
    if (m->model && !m->text_only)
        an_telemetry_record_event(service->settings.telemetry, "model_unloaded",
                                  json_pack("{s:s}", "model", m->location.view.name));
    anneal_model_free(m->model);
    an_budget_leave(&m->tenant);
    pthread_mutex_lock(&service->lock);
    AN_ASSERT(m->users == 0);
    an_cached_model **link = &cache->models;
    while (*link != m) link = &(*link)->next;
    *link = m->next;
    free(m);
    pthread_cond_broadcast(&cache->changed);
}

/* ---- Choosing ---- */

/* An idle model goes before a busy one, and otherwise the one that was used longer ago goes first. */
static bool goes_before(const an_cached_model *a, const an_cached_model *b) {
    bool a_is_idle = a->users == 0, b_is_idle = b->users == 0;
    return a_is_idle != b_is_idle ? a_is_idle : a->idle_since < b->idle_since;
}

static an_cached_model *first_to_go(const an_model_cache *cache, const an_cached_model *spared) {
    an_cached_model *best = NULL;
    for (an_cached_model *m = cache->models; m; m = m->next) {
        if (m == spared || m->retired || !m->model) continue;
        if (!best || goes_before(m, best)) best = m;
    }
    return best;
}

static bool another_is_leaving(const an_model_cache *cache, const an_cached_model *spared) {
    for (const an_cached_model *m = cache->models; m; m = m->next)
        if (m != spared && m->retired) return true;
    return false;
}

static an_cached_model *first_expired(const an_model_cache *cache, double now) {
    for (an_cached_model *m = cache->models; m; m = m->next)
        if (!m->retired && !m->users && m->idle_since + m->keep_s <= now) return m;
    return NULL;
}

/* A model whose reply, having no token budget, has outgrown the room that the other models leave. */
static const an_cached_model *first_crowded(const an_model_cache *cache) {
    for (an_cached_model *m = cache->models; m; m = m->next)
        if (m->users && an_budget_is_crowded(&m->tenant)) return m;
    return NULL;
}

/* The model that must go because another is crowded, or because one has grown past the limit by falling back to
 * another backend. In the second case only an idle one goes. */
static an_cached_model *in_the_way(an_model_cache *cache) {
    const an_cached_model *crowded = first_crowded(cache);
    if (!crowded && an_budget_has_room(&cache->budget, 0)) return NULL;
    if (another_is_leaving(cache, crowded)) return NULL;
    an_cached_model *victim = first_to_go(cache, crowded);
    return victim && (crowded || !victim->users) ? victim : NULL;
}

/* Retiring lets the lock go, so the list is searched again after each. */
void an_eviction_prune(an_service *service) {
    double now = an_now();
    for (;;) {
        an_cached_model *victim = first_expired(service->model_cache, now);
        if (!victim) victim = in_the_way(service->model_cache);
        if (!victim) return;
        an_eviction_retire(service, victim);
    }
}

/* ---- Making room ---- */

an_code an_eviction_await_change(an_call *call) {
    an_wait(&call->service->model_cache->changed, &call->service->lock, LONGEST_SLEEP);
    return an_call_check(call);
}

/* Even a busy model is retired if nothing else helps, since it could otherwise keep this one out for ever. That is not
 * done for the sake of a tokenizer alone. */
an_code an_eviction_displace_another(an_call *call, const an_cached_model *m) {
    const an_model_cache *cache = call->service->model_cache;
    an_cached_model *victim = first_to_go(cache, m);
    if (!victim || (victim->users && another_is_leaving(cache, m))) return an_eviction_await_change(call);
    if (m->text_only && !victim->text_only && victim->users)
        return an_refuse(call, AN_BUSY, "the models that are in use leave no room for another's tokenizer");
    an_eviction_retire(call->service, victim);
    return ANNEAL_OK;
}

static uint64_t most_awaited(const an_model_cache *cache) {
    uint64_t most = 0;
    for (const an_cached_model *m = cache->models; m; m = m->next) most = an_max(most, m->awaited_bytes);
    return most;
}

/* Has the models shrink their prefix caches, and gives whether all now fits the limit. */
static bool shrink_prefix_caches(an_service *service) {
    pthread_mutex_unlock(&service->lock);
    bool fits = an_budget_press(&service->model_cache->budget);
    pthread_mutex_lock(&service->lock);
    return fits;
}

an_code an_eviction_make_room(an_call *call, an_cached_model *m, uint64_t text_bytes, uint64_t model_bytes) {
    an_service *service = call->service;
    AN_ASSERT(text_bytes + model_bytes <= service->settings.load.memory_limit);
    while (!an_budget_reserve(&m->tenant, text_bytes, model_bytes, most_awaited(service->model_cache)))
        AN_TRY(an_eviction_displace_another(call, m));
    m->location.view.held_bytes = model_bytes;
    while (!shrink_prefix_caches(service)) AN_TRY(an_eviction_await_change(call));
    return ANNEAL_OK;
}
