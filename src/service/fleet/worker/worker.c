#include "service/fleet/worker/worker.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "service/fleet/messages.h"
#include "service/fleet/protocol.h"
#include "service/fleet/worker/consumer.h"
#include "service/fleet/worker/heartbeat.h"
#include "service/fleet/worker/lease_cache.h"
#include "service/models/models.h"
#include "service/models/preferences.h"
#include "service/service.h"

/* ---- Joining ---- */

/* Takes over `queues`, and adds them to `all`. */
static bool add_consumer(an_fleet_worker *w, json_t *all, json_t *queues, size_t capacity) {
    bool fine = json_array_extend(all, queues) == 0;
    an_consumer *consumer = &w->consumers[w->consumer_count];
    w->consumer_count++;
    bool prepared = an_consumer_prepare(consumer, w, queues, capacity);
    return fine && prepared;
}

static bool plan_consumers(an_fleet_worker *w, const json_t *backends, const json_t *models, size_t replies) {
    json_t *all = json_array();
    json_t *compiles = json_pack("[s]", "compile:auto");
    json_t *chats = json_pack("[s+]", "worker:", w->id.text);
    bool fine = true;
    for (size_t i = 0; i < json_array_size(backends); i++) {
        const char *name = json_string_value(json_array_get(backends, i));
        compiles = an_json_push(compiles, json_sprintf("compile:%s", name));
        fine &= add_consumer(w, all, json_pack("[s+]", "evaluate:", name), 1);
    }
    for (size_t i = 0; i < json_array_size(models); i++)
        chats = an_json_push(
            chats, json_sprintf("chat:%s", json_string_value(json_object_get(json_array_get(models, i), "name"))));
    fine &= add_consumer(w, all, compiles, 1);
    fine &= add_consumer(w, all, chats, replies);
    an_json_write(&w->queues, all);
    return fine && !w->queues.failed;
}

/* Finds what the service has, and makes the consumers and the announcement for it. */
static an_code prepare_offer(an_fleet_worker *w, size_t replies, an_error *error) {
    json_t *backends = json_array(), *models = json_array();
    for (size_t i = 0;; i++) {
        an_backend_status backend = an_service_backend(w->service, i);
        if (!backend.name) break;
        if (!backend.reason) backends = an_json_push(backends, json_string(backend.name));
    }
    an_call call = {.service = w->service, .deadline = INFINITY};
    bool fine = an_models_each(&call, an_message_append_model, &models) == ANNEAL_OK &&
                plan_consumers(w, backends, models, replies);
    char host[256] = "";
    (void)gethostname(host, sizeof host - 1);
    w->about = json_pack("{s:s, s:o?, s:i, s:s, s:f, s:i, s:o, s:o, s:s}", "id", w->id.text, "host", json_string(host),
                         "pid", (int)getpid(), "version", ANNEAL_VERSION, "started", (double)an_wall_ns() / 1e9,
                         "threads", w->service->settings.threads, "backends", backends, "models", models,
                         "default_model", an_preferences_of(w->service).model);
    return fine && w->about ? ANNEAL_OK : an_no_memory(error);
}

static bool start_threads(an_fleet_worker *w) {
    if (!an_heartbeat_start(w)) return false;
    for (size_t i = 0; i < w->consumer_count; i++)
        if (!an_consumer_start(&w->consumers[i])) return false;
    return true;
}

an_code an_fleet_worker_start(an_service *service, const an_fleet_worker_settings *settings, an_fleet_worker **out,
                              an_error *error) {
    an_fleet_worker *w = malloc(sizeof *w);
    *out = w;
    if (!w) return an_no_memory(error);
    *w = (an_fleet_worker){.service = service,
                           .takeover_s = settings->takeover_s,
                           .life_ms = (int)(settings->takeover_s * 1000),
                           .claims = {.worker = w->id.text, .lock = PTHREAD_MUTEX_INITIALIZER},
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .changed = PTHREAD_COND_INITIALIZER};
    AN_TRY(an_random_name_new(&w->id, error));
    AN_TRY(an_redis_open(settings->redis, AN_FLEET_SCRIPT, service->settings.telemetry, &w->redis, error));
    w->claims.redis = w->redis;
    AN_TRY(prepare_offer(w, (size_t)settings->replies, error));
    return start_threads(w) ? ANNEAL_OK : an_fail(error, ANNEAL_NO_MEMORY, "cannot start a thread");
}

const char *an_fleet_worker_id(const an_fleet_worker *w) { return w->id.text; }

/* ---- Leaving ---- */

void an_fleet_worker_drain(an_fleet_worker *w) {
    bool was_draining = atomic_exchange(&w->draining, true);
    if (!was_draining && w->has_heartbeat) an_heartbeat_announce(w);
}

bool an_fleet_worker_is_drained(an_fleet_worker *w) {
    pthread_mutex_lock(&w->lock);
    bool drained = !w->threads;
    pthread_mutex_unlock(&w->lock);
    return drained;
}

void an_fleet_worker_free(an_fleet_worker *w) {
    if (!w) return;
    an_fleet_worker_drain(w);
    an_service_stop(w->service);
    while (!an_fleet_worker_is_drained(w)) (void)poll(NULL, 0, 10);
    an_heartbeat_stop(w);
    an_lease_cache_free(w);
    for (size_t i = 0; i < w->consumer_count; i++) an_consumer_free(&w->consumers[i]);
    an_prefix_claims_free(&w->claims);
    an_redis_close(w->redis);
    json_decref(w->about);
    an_buffer_free(&w->queues);
    pthread_cond_destroy(&w->changed);
    pthread_mutex_destroy(&w->lock);
    free(w);
}
