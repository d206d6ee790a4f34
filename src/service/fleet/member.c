/* member.c: a worker's place in the fleet: what it offers, and the signs of life for itself and its jobs. */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "service/fleet/member.h"
#include "service/fleet/messages.h"

enum { BEAT_MS = 40 }; /* also how soon a cancelled job is noticed */

static void add_view(const an_model_view *view, void *list) {
    *(json_t **)list = an_json_push(*(json_t **)list, an_model_view_json(view));
}

/* ---- Signs of life ---- */

static size_t count_tasks(an_member *m) {
    size_t count = 0;
    pthread_mutex_lock(&m->lock);
    for (const an_task *task = m->tasks; task; task = task->next) count++;
    pthread_mutex_unlock(&m->lock);
    return count;
}

/* A draining worker is no longer listed, so that no job waits for it. */
static void announce(an_member *m) {
    an_call call = {m->service, .deadline = INFINITY};
    json_t *loaded = json_array();
    (void)an_each_resident(&call, add_view, &loaded);
    an_buffer text = {0};
    an_json_write(&text, an_json_put(an_json_put(json_copy(m->about), "loaded", loaded), "running",
                                     json_integer((json_int_t)count_tasks(m))));
    if (!text.failed)
        (void)an_redis_run(m->redis, &call, NULL, "announce %s %s %s %d", m->id.text, text.data, m->queues.data,
                           atomic_load(&m->draining) ? 0 : m->life_ms);
    an_buffer_free(&text);
}

/* Redis is asked with the lock let go, so each task is looked for again. Gives false once none is left. */
static bool beat_next(an_member *m, uint64_t round) {
    pthread_mutex_lock(&m->lock);
    an_task *task = m->tasks;
    while (task && task->beaten == round) task = task->next;
    an_random_name id = task ? task->id : (an_random_name){""};
    long long turn = task ? task->turn : 0;
    if (task) task->beaten = round;
    pthread_mutex_unlock(&m->lock);
    redisReply *reply;
    if (!task ||
        an_redis_run(m->redis, &(an_call){0}, &reply, "beat %s %lld %d", id.text, turn, m->life_ms) != ANNEAL_OK)
        return false;
    pthread_mutex_lock(&m->lock);
    for (task = m->tasks; task && !reply->integer; task = task->next)
        if (task->turn == turn && strcmp(task->id.text, id.text) == 0) atomic_store(&task->lost, true);
    pthread_mutex_unlock(&m->lock);
    freeReplyObject(reply);
    return true;
}

static void *keep_alive(void *member) {
    an_member *m = member;
    double next = an_now() + an_round_s(m);
    for (uint64_t round = 1; !atomic_load(&m->leaving); round++) {
        for (size_t left = count_tasks(m); left && beat_next(m, round);) left--;
        if (an_now() >= next) {
            next = an_now() + an_round_s(m);
            announce(m);
            an_prune_kept(m, false);
            an_prune_claims(&m->claims);
        }
        (void)poll(NULL, 0, BEAT_MS);
    }
    return NULL;
}

/* ---- Joining ---- */

/* Takes over `queues`, and adds them to `all`. */
static bool add_taker(an_member *m, json_t *all, json_t *queues, size_t capacity) {
    bool fine = json_array_extend(all, queues) == 0;
    return an_taker_prepare(&m->takers[m->taker_count++], m, queues, capacity) && fine;
}

static bool plan_takers(an_member *m, const json_t *backends, const json_t *models) {
    json_t *all = json_array(), *compiles = json_pack("[s]", "compile:auto"),
           *chats = json_pack("[s+]", "worker:", m->id.text);
    bool fine = true;
    for (size_t i = 0; i < json_array_size(backends); i++) {
        const char *name = json_string_value(json_array_get(backends, i));
        compiles = an_json_push(compiles, json_sprintf("compile:%s", name));
        fine &= add_taker(m, all, json_pack("[s+]", "evaluate:", name), 1);
    }
    for (size_t i = 0; i < json_array_size(models); i++)
        chats = an_json_push(
            chats, json_sprintf("chat:%s", json_string_value(json_object_get(json_array_get(models, i), "name"))));
    fine &= add_taker(m, all, compiles, 1);
    fine &= add_taker(m, all, chats, (size_t)m->settings.replies);
    an_json_write(&m->queues, all);
    return fine && !m->queues.failed;
}

static an_code take_stock(an_member *m, an_error *error) {
    json_t *backends = json_array(), *models = json_array();
    an_backend_status backend;
    for (size_t i = 0; (backend = an_service_backend(m->service, i)).name; i++)
        if (!backend.reason) backends = an_json_push(backends, json_string(backend.name));
    an_call call = {m->service, .deadline = INFINITY};
    bool fine = an_each_model(&call, add_view, &models) == ANNEAL_OK && plan_takers(m, backends, models);
    char host[256] = "";
    (void)gethostname(host, sizeof host - 1);
    m->about = json_pack("{s:s, s:o?, s:i, s:s, s:f, s:i, s:o, s:o, s:s}", "id", m->id.text, "host", json_string(host),
                         "pid", (int)getpid(), "version", ANNEAL_VERSION, "started", (double)an_wall_ns() / 1e9,
                         "threads", m->service->settings.threads, "backends", backends, "models", models,
                         "default_model", an_preferences_of(m->service).model);
    return fine && m->about ? ANNEAL_OK : an_no_memory(error);
}

an_code an_member_start(an_service *service, const an_member_settings *settings, an_member **out, an_error *error) {
    an_member *m = *out = malloc(sizeof *m);
    if (!m) return an_no_memory(error);
    *m = (an_member){service,
                     *settings,
                     .life_ms = (int)(settings->takeover_s * 1000),
                     .claims = {.worker = m->id.text, .lock = PTHREAD_MUTEX_INITIALIZER},
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
    AN_TRY(an_new_name(&m->id, error));
    AN_TRY(an_redis_open(settings->redis, AN_FLEET_SCRIPT, service->settings.telemetry, &m->redis, error));
    m->claims.redis = m->redis;
    AN_TRY(take_stock(m, error));
    announce(m);
    bool started = m->keeping = an_start_thread(&m->keeper, keep_alive, m);
    for (size_t i = 0; started && i < m->taker_count; i++) started = an_taker_start(&m->takers[i]);
    return started ? ANNEAL_OK : an_fail(error, ANNEAL_NO_MEMORY, "cannot start a thread");
}

const char *an_member_id(const an_member *m) { return m->id.text; }

/* ---- Leaving ---- */

void an_member_drain(an_member *m) {
    if (!atomic_exchange(&m->draining, true) && m->keeping) announce(m);
}

bool an_member_is_drained(an_member *m) {
    pthread_mutex_lock(&m->lock);
    bool drained = !m->threads;
    pthread_mutex_unlock(&m->lock);
    return drained;
}

void an_member_free(an_member *m) {
    if (!m) return;
    an_member_drain(m);
    an_service_stop(m->service);
    while (!an_member_is_drained(m)) (void)poll(NULL, 0, 10);
    atomic_store(&m->leaving, true);
    if (m->keeping) pthread_join(m->keeper, NULL), announce(m); /* the keeper's last may have crossed the drain's */
    an_prune_kept(m, true);
    an_table_free(&m->kept);
    for (size_t i = 0; i < m->taker_count; i++) an_taker_free(&m->takers[i]);
    an_claims_free(&m->claims);
    an_redis_close(m->redis);
    json_decref(m->about);
    an_buffer_free(&m->queues);
    pthread_cond_destroy(&m->changed);
    pthread_mutex_destroy(&m->lock);
    free(m);
}
