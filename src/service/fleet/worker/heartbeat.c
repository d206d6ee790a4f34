#include "service/fleet/worker/heartbeat.h"

#include <poll.h>

#include "base/clock.h"
#include "service/core/thread.h"
#include "service/fleet/messages.h"
#include "service/fleet/worker/lease_cache.h"
#include "service/models/models.h"

enum { BEAT_MS = 40 }; /* also how soon a cancelled job is noticed */

static size_t count_tasks(an_fleet_worker *w) {
    size_t count = 0;
    pthread_mutex_lock(&w->lock);
    for (const an_fleet_task *task = w->tasks; task; task = task->next) count++;
    pthread_mutex_unlock(&w->lock);
    return count;
}

void an_heartbeat_announce(an_fleet_worker *w) {
    an_call call = {.service = w->service, .deadline = INFINITY};
    json_t *loaded = json_array();
    (void)an_models_each_loaded(&call, an_message_append_model, &loaded);
    json_t *announcement = an_json_put(json_copy(w->about), "loaded", loaded);
    announcement = an_json_put(announcement, "running", json_integer((json_int_t)count_tasks(w)));
    an_buffer text = {0};
    an_json_write(&text, announcement);
    if (!text.failed)
        (void)an_redis_run(w->redis, &call, NULL, "announce %s %s %s %d", w->id.text, text.data, w->queues.data,
                           atomic_load(&w->draining) ? 0 : w->life_ms);
    an_buffer_free(&text);
}

/* Redis is asked without the lock, and a task may end meanwhile, so it is known by these and not by its address. */
typedef struct {
    an_random_name id;
    long long turn;
} task_name;

/* False if every task has had its beat in this round. */
static bool next_to_beat(an_fleet_worker *w, uint64_t round, task_name *out) {
    pthread_mutex_lock(&w->lock);
    an_fleet_task *task = w->tasks;
    while (task && task->beaten == round) task = task->next;
    if (task) {
        task->beaten = round;
        *out = (task_name){task->id, task->turn};
    }
    pthread_mutex_unlock(&w->lock);
    return task != NULL;
}

static void mark_lost(an_fleet_worker *w, const task_name *name) {
    pthread_mutex_lock(&w->lock);
    for (an_fleet_task *task = w->tasks; task; task = task->next)
        if (task->turn == name->turn && strcmp(task->id.text, name->id.text) == 0) atomic_store(&task->lost, true);
    pthread_mutex_unlock(&w->lock);
}

/* The count is taken first, so that a stream of new tasks cannot keep the round from ending. */
static void beat_tasks(an_fleet_worker *w, uint64_t round) {
    for (size_t left = count_tasks(w); left; left--) {
        task_name name;
        redisReply *reply;
        if (!next_to_beat(w, round, &name)) return;
        an_code code =
            an_redis_run(w->redis, &(an_call){0}, &reply, "beat %s %lld %d", name.id.text, name.turn, w->life_ms);
        if (code != ANNEAL_OK) return;
        if (!reply->integer) mark_lost(w, &name);
        freeReplyObject(reply);
    }
}

static void *run(void *worker) {
    an_fleet_worker *w = worker;
    double next = an_now() + an_fleet_round_s(w);
    for (uint64_t round = 1; !atomic_load(&w->leaving); round++) {
        beat_tasks(w, round);
        if (an_now() >= next) {
            next = an_now() + an_fleet_round_s(w);
            an_heartbeat_announce(w);
            an_lease_cache_prune(w);
            an_prefix_claims_prune(&w->claims);
        }
        (void)poll(NULL, 0, BEAT_MS);
    }
    return NULL;
}

bool an_heartbeat_start(an_fleet_worker *w) {
    an_heartbeat_announce(w);
    w->has_heartbeat = an_thread_start(&w->heartbeat, run, w);
    return w->has_heartbeat;
}

void an_heartbeat_stop(an_fleet_worker *w) {
    if (!w->has_heartbeat) return;
    atomic_store(&w->leaving, true);
    pthread_join(w->heartbeat, NULL);
    /* The thread's last announcement may have reached Redis after the one that withdrew the worker. */
    an_heartbeat_announce(w);
}
