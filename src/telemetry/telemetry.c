/* queue.c: the queue is a ring. Its thread reads records in place with the lock let go, and only then frees their room,
 * so the lock is held for no more than a copy. */
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "telemetry/inside.h"

enum { CAPACITY = 4096, MOST_CONTENT = 32 << 20 };
static const double ROUND_S = 0.1, SINKS_S = 4, FLUSH_S = 4.6;

struct an_telemetry {
    an_sinks sinks;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake, flushed;
    uint64_t written, read; /* records, since the start */
    size_t content_bytes;
    uint64_t flushes_asked, flushes_done;
    bool held_back;               /* the last flush left records that a sink would not take */
    uint64_t losses, losses_told; /* at the last flush, and as far as a flush has answered for them */
    an_urgency urgency;
    bool abandoned; /* its owner gave up waiting, so the thread frees it */
    an_tallies tallies;
    an_entry_record ring[CAPACITY];
};

static size_t content_size(const an_entry_record *record) {
    const json_t *content = record->span.content;
    return json_string_length(json_object_get(content, "input")) +
           json_string_length(json_object_get(content, "output"));
}

static void destroy(an_telemetry *t) {
    for (; t->read < t->written; t->read++) json_decref(t->ring[t->read % CAPACITY].span.content);
    an_sinks_close(&t->sinks);
    pthread_cond_destroy(&t->wake), pthread_cond_destroy(&t->flushed);
    pthread_mutex_destroy(&t->lock);
    free(t);
}

/* With the lock held. Gives how urgent the round was. */
static an_urgency do_round(an_telemetry *t) {
    uint64_t from = t->read, to = t->written, flushes = t->flushes_asked;
    an_urgency urgency = t->urgency;
    size_t bytes = 0;
    t->urgency = AN_WHEN_DUE;
    pthread_mutex_unlock(&t->lock);
    for (uint64_t i = from; i < to; i++) {
        an_entry_record *record = &t->ring[i % CAPACITY];
        an_sinks_add(&t->sinks, record);
        bytes += content_size(record);
        json_decref(record->span.content);
    }
    pthread_mutex_lock(&t->lock);
    t->read = to;
    t->content_bytes -= bytes;
    if (t->read == t->written) t->read = t->written = 0; /* so a quiet server touches little of the ring */
    pthread_mutex_unlock(&t->lock);
    bool all_sent = an_sinks_send(&t->sinks, urgency);
    pthread_mutex_lock(&t->lock);
    if (urgency != AN_WHEN_DUE) {
        t->held_back = !all_sent;
        t->losses = atomic_load(&t->sinks.dropped) + t->sinks.missed;
    }
    t->flushes_done = flushes;
    if (flushes == t->flushes_asked) atomic_store(&t->sinks.poster.hurry_until, 0);
    pthread_cond_broadcast(&t->flushed);
    return urgency;
}

static void *dispatch(void *user) {
    an_telemetry *t = user;
    pthread_mutex_lock(&t->lock);
    do {
        if (t->urgency == AN_WHEN_DUE && t->written - t->read < CAPACITY / 4) an_wait(&t->wake, &t->lock, ROUND_S);
    } while (do_round(t) != AN_LAST);
    bool abandoned = t->abandoned;
    pthread_mutex_unlock(&t->lock);
    if (abandoned) destroy(t);
    return NULL;
}

an_code an_telemetry_new(const an_telemetry_settings *settings, an_telemetry **out, an_error *error) {
    *out = NULL;
    an_telemetry *t = calloc(1, sizeof *t);
    if (!t) return an_no_memory(error);
    t->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    t->wake = t->flushed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    an_code code = an_sinks_open(&t->sinks, settings, error);
    int failure = code == ANNEAL_OK ? pthread_create(&t->thread, NULL, dispatch, t) : 0;
    if (failure) code = an_fail_errno(error, failure, "cannot start a thread");
    if (code == ANNEAL_OK)
        *out = t;
    else
        destroy(t);
    return code;
}

/* With the lock held. */
static bool await_flush(an_telemetry *t, an_urgency urgency) {
    double began = an_now();
    if (t->flushes_done == t->flushes_asked) atomic_store(&t->sinks.poster.hurry_until, began + SINKS_S);
    uint64_t mine = ++t->flushes_asked;
    if (urgency > t->urgency) t->urgency = urgency;
    pthread_cond_signal(&t->wake);
    while (t->flushes_done < mine && an_now() < began + FLUSH_S) an_wait(&t->flushed, &t->lock, ROUND_S);
    return t->flushes_done >= mine;
}

bool an_telemetry_flush(an_telemetry *t, bool finish) {
    if (!t) return true;
    pthread_mutex_lock(&t->lock);
    uint64_t told = t->losses_told;
    bool done = await_flush(t, finish ? AN_FINISH : AN_FLUSH);
    bool delivered = done && !t->held_back && t->losses == told;
    if (done) t->losses_told = t->losses;
    pthread_mutex_unlock(&t->lock);
    return delivered;
}

void an_telemetry_free(an_telemetry *t) {
    if (!t) return;
    pthread_t thread = t->thread;
    pthread_mutex_lock(&t->lock);
    bool abandoned = t->abandoned = !await_flush(t, AN_LAST);
    pthread_mutex_unlock(&t->lock);
    if (abandoned) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, NULL);
    destroy(t);
}

bool an_telemetry_wants_metrics(const an_telemetry *t) { return t && an_sinks_want(&t->sinks, AN_METRICS); }
bool an_telemetry_wants_content(const an_telemetry *t) { return t && t->sinks.settings.content; }
uint64_t an_telemetry_dropped(an_telemetry *t) { return t ? atomic_load(&t->sinks.dropped) : 0; }

/* ---- Recording ---- */

static void enqueue(an_telemetry *t, const an_entry_record *record) {
    if (!t) return json_decref(record->span.content);
    size_t bytes = record->span.content ? content_size(record) : 0;
    bool wanted = an_sinks_want(&t->sinks, record->kind);
    pthread_mutex_lock(&t->lock);
    if (record->kind == AN_SPAN) an_tally(&t->tallies, &record->span);
    bool fits = wanted && t->written - t->read < CAPACITY && t->content_bytes + bytes <= MOST_CONTENT;
    if (fits) {
        t->ring[t->written++ % CAPACITY] = *record;
        t->content_bytes += bytes;
        if (t->written - t->read == CAPACITY / 4) pthread_cond_signal(&t->wake);
    }
    pthread_mutex_unlock(&t->lock);
    if (!fits) json_decref(record->span.content);
    if (wanted && !fits) atomic_fetch_add(&t->sinks.dropped, 1);
}

void an_record_span(an_telemetry *t, const an_span_record *span) { enqueue(t, &(an_entry_record){AN_SPAN, *span}); }

void an_record_event(an_telemetry *t, const char *name, json_t *fields) {
    enqueue(t, &(an_entry_record){AN_EVENT, {.route = name, .ended_ns = an_wall_ns(), .content = fields}});
}

void an_record_metrics(an_telemetry *t, const an_metric *metrics) {
    if (!an_telemetry_wants_metrics(t)) return;
    pthread_mutex_lock(&t->lock);
    json_int_t requests = (json_int_t)t->tallies.request_count, failures = (json_int_t)t->tallies.failure_count;
    pthread_mutex_unlock(&t->lock);
    json_t *fields = json_pack("{s:I, s:I, s:I}", "requests_total", requests, "failures_total", failures,
                               "telemetry_dropped_total", (json_int_t)an_telemetry_dropped(t));
    for (; metrics->name; metrics++)
        fields = an_json_put(fields, metrics->name, json_integer((json_int_t)metrics->value));
    enqueue(t, &(an_entry_record){AN_METRICS, {.route = "metrics", .ended_ns = an_wall_ns(), .content = fields}});
}

void an_write_prometheus(an_telemetry *t, const an_metric *metrics, an_buffer *out) {
    an_write_metrics(metrics, out);
    if (!t) return;
    an_write_metrics((const an_metric[]){{"telemetry_dropped_total", "Records that a full queue or a failing sink lost",
                                          (double)an_telemetry_dropped(t)},
                                         {0}},
                     out);
    pthread_mutex_lock(&t->lock);
    an_tallies tallies = t->tallies;
    pthread_mutex_unlock(&t->lock);
    an_write_tallies(&tallies, out);
}
