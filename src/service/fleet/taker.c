/* taker.c: reading queues. A worker asks for a job only when it has room, so the queue itself balances the load. */
#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "service/fleet/member.h"

#define QUEUE_KEY AN_KEYS "queue:"
enum { RETRY_MS = 200, FIXED_WORDS = 9 };

typedef struct {
    an_taker *taker;
    char queue[AN_LONGEST_MODEL_NAME + 16], entry[48], id[40];
} delivery;

static void count(an_taker *t, int change) {
    pthread_mutex_lock(&t->member->lock);
    t->threads += (size_t)change;
    t->member->threads += (size_t)change;
    pthread_cond_broadcast(&t->member->changed);
    pthread_mutex_unlock(&t->member->lock);
}

static void *work(void *context) {
    delivery *d = context;
    an_taker *t = d->taker;
    an_do_entry(t->member, d->queue, d->entry, d->id);
    free(d);
    count(t, -1);
    return NULL;
}

/* [key, [[entry, ["job", id]]]]. One that cannot be started stays pending, and is taken over in time. */
static void dispatch(an_taker *t, const redisReply *stream) {
    const redisReply *key = an_reply_at(stream, 0), *entry = an_reply_at(an_reply_at(stream, 1), 0);
    delivery *d = key->len > strlen(QUEUE_KEY) ? malloc(sizeof *d) : NULL;
    if (!d) return;
    d->taker = t;
    (void)snprintf(d->queue, sizeof d->queue, "%s", key->str + strlen(QUEUE_KEY));
    (void)snprintf(d->entry, sizeof d->entry, "%s", an_reply_text(an_reply_at(entry, 0)));
    (void)snprintf(d->id, sizeof d->id, "%.32s", an_reply_text(an_reply_at(an_reply_at(entry, 1), 1)));
    count(t, 1);
    /* An entry that waits for its neighbour would look abandoned. */
    if (t->queue_count == 1 || !an_start_thread(NULL, work, d)) work(d);
}

static bool await_room(an_taker *t) {
    an_member *m = t->member;
    pthread_mutex_lock(&m->lock);
    while (t->threads > t->capacity && !atomic_load(&m->draining)) an_wait(&m->changed, &m->lock, 0.1);
    pthread_mutex_unlock(&m->lock);
    return !atomic_load(&m->draining);
}

/* The read is never cut short: an entry that it had been given would wait to be taken over. */
static void *take_jobs(void *taker) {
    an_taker *t = taker;
    an_member *m = t->member;
    for (double next_look = 0; await_room(t);) {
        an_call call = {m->service, .deadline = INFINITY};
        redisReply *reply;
        bool looks = an_now() >= next_look;
        an_code code =
            looks ? an_redis_run(m->redis, &call, &reply, "take_over %s %s %d", m->id.text, t->names.data, m->life_ms)
                  : an_redis_await_words(m->redis, &call, &reply, t->words, FIXED_WORDS + 2 * t->queue_count);
        if (looks && !(reply && reply->elements)) next_look = an_now() + an_round_s(m);
        if (code != ANNEAL_OK) (void)poll(NULL, 0, RETRY_MS);
        for (size_t i = 0; reply && i < reply->elements; i++) dispatch(t, reply->element[i]);
        freeReplyObject(reply);
    }
    count(t, -1);
    return NULL;
}

bool an_taker_prepare(an_taker *t, an_member *m, json_t *queues, size_t capacity) {
    const char *fixed[FIXED_WORDS] = {"XREADGROUP", "GROUP", "workers", m->id.text, "COUNT",
                                      "1",          "BLOCK", "200",     "STREAMS"};
    *t = (an_taker){m, capacity, .queue_count = json_array_size(queues)};
    t->words = an_arena_alloc(&t->arena, sizeof fixed + 2 * t->queue_count * sizeof *t->words);
    bool fine = t->words != NULL;
    if (fine) memcpy(t->words, fixed, sizeof fixed);
    for (size_t i = 0; fine && i < t->queue_count; i++) {
        char key[sizeof(delivery)];
        int length = snprintf(key, sizeof key, QUEUE_KEY "%s", json_string_value(json_array_get(queues, i)));
        fine = (t->words[FIXED_WORDS + i] = an_arena_copy(&t->arena, key, (size_t)length)) != NULL;
        t->words[FIXED_WORDS + t->queue_count + i] = ">";
    }
    an_json_write(&t->names, queues);
    return fine && !t->names.failed;
}

bool an_taker_start(an_taker *t) {
    count(t, 1);
    if (an_start_thread(NULL, take_jobs, t)) return true;
    count(t, -1);
    return false;
}

void an_taker_free(an_taker *t) {
    an_arena_free(&t->arena);
    an_buffer_free(&t->names);
}
