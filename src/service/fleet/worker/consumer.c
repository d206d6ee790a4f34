#include "service/fleet/worker/consumer.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "service/core/thread.h"
#include "service/fleet/worker/task.h"

#define QUEUE_KEY AN_REDIS_PREFIX "queue:"
enum { RETRY_MS = 200, FIXED_WORDS = 9, LONGEST_QUEUE_NAME = AN_LONGEST_MODEL_NAME + 15 };

typedef struct {
    an_consumer *consumer;
    char queue[LONGEST_QUEUE_NAME + 1], entry[48], id[40];
} delivery;

static void count_threads(an_consumer *c, int change) {
    pthread_mutex_lock(&c->worker->lock);
    c->threads += (size_t)change;
    c->worker->threads += (size_t)change;
    pthread_cond_broadcast(&c->worker->changed);
    pthread_mutex_unlock(&c->worker->lock);
}

static void *work(void *context) {
    delivery *d = context;
    an_consumer *c = d->consumer;
    an_fleet_task_run(c->worker, d->queue, d->entry, d->id);
    free(d);
    count_threads(c, -1);
    return NULL;
}

/* [key, [[entry, ["job", id]]]]. One that cannot be started stays pending, and is taken over in time. */
static void dispatch(an_consumer *c, const redisReply *stream) {
    const redisReply *key = an_redis_element(stream, 0), *entry = an_redis_element(an_redis_element(stream, 1), 0);
    delivery *d = key->len > strlen(QUEUE_KEY) ? malloc(sizeof *d) : NULL;
    if (!d) return;
    d->consumer = c;
    (void)snprintf(d->queue, sizeof d->queue, "%s", key->str + strlen(QUEUE_KEY));
    (void)snprintf(d->entry, sizeof d->entry, "%s", an_redis_text(an_redis_element(entry, 0)));
    (void)snprintf(d->id, sizeof d->id, "%.32s", an_redis_text(an_redis_element(an_redis_element(entry, 1), 1)));
    count_threads(c, 1);
    /* One read of several queues can give several entries. Each gets a thread, since one that waited for another would
     * look abandoned. */
    bool has_thread = c->queue_count > 1 && an_thread_start(NULL, work, d);
    if (!has_thread) work(d);
}

static bool await_room(an_consumer *c) {
    an_fleet_worker *w = c->worker;
    pthread_mutex_lock(&w->lock);
    while (c->threads > c->capacity && !atomic_load(&w->draining)) an_wait(&w->changed, &w->lock, 0.1);
    pthread_mutex_unlock(&w->lock);
    return !atomic_load(&w->draining);
}

/* The read is never cut short: an entry that it had been given would wait to be taken over. */
static void *take_jobs(void *consumer) {
    an_consumer *c = consumer;
    an_fleet_worker *w = c->worker;
    double next_look = 0; /* for jobs to take over */
    while (await_room(c)) {
        an_call call = {.service = w->service, .deadline = INFINITY};
        redisReply *reply;
        bool looks = an_now() >= next_look;
        an_code code =
            looks ? an_redis_run(w->redis, &call, &reply, "take_over %s %s %d", w->id.text, c->names.data, w->life_ms)
                  : an_redis_await_words(w->redis, &call, &reply, c->words, FIXED_WORDS + 2 * c->queue_count);
        if (looks && !(reply && reply->elements)) next_look = an_now() + an_fleet_round_s(w);
        if (code != ANNEAL_OK) (void)poll(NULL, 0, RETRY_MS);
        size_t streams = reply ? reply->elements : 0;
        for (size_t i = 0; i < streams; i++) dispatch(c, reply->element[i]);
        freeReplyObject(reply);
    }
    count_threads(c, -1);
    return NULL;
}

/* The command is the fixed words, the queues' keys, and then ">" for each, which asks for new entries. */
static bool make_command(an_consumer *c, const json_t *queues) {
    const char *fixed[FIXED_WORDS] = {"XREADGROUP", "GROUP", "workers", c->worker->id.text, "COUNT",
                                      "1",          "BLOCK", "200",     "STREAMS"};
    c->words = an_arena_alloc(&c->arena, sizeof fixed + 2 * c->queue_count * sizeof *c->words);
    if (!c->words) return false;
    memcpy(c->words, fixed, sizeof fixed);
    const char **keys = c->words + FIXED_WORDS, **positions = keys + c->queue_count;
    for (size_t i = 0; i < c->queue_count; i++) {
        char key[sizeof QUEUE_KEY + LONGEST_QUEUE_NAME];
        (void)snprintf(key, sizeof key, QUEUE_KEY "%s", json_string_value(json_array_get(queues, i)));
        keys[i] = an_arena_copy(&c->arena, key, strlen(key));
        if (!keys[i]) return false;
        positions[i] = ">";
    }
    return true;
}

bool an_consumer_prepare(an_consumer *c, an_fleet_worker *w, json_t *queues, size_t capacity) {
    *c = (an_consumer){.worker = w, .capacity = capacity, .queue_count = json_array_size(queues)};
    bool has_command = make_command(c, queues);
    an_json_write(&c->names, queues);
    return has_command && !c->names.failed;
}

bool an_consumer_start(an_consumer *c) {
    count_threads(c, 1);
    if (an_thread_start(NULL, take_jobs, c)) return true;
    count_threads(c, -1);
    return false;
}

void an_consumer_free(an_consumer *c) {
    an_arena_free(&c->arena);
    an_buffer_free(&c->names);
}
