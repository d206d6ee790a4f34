/* telemetry.c: the queue is a ring. Its thread reads the records in place without the lock, and only then frees their
 * places, so the lock is never held for longer than it takes to copy one record. */
#include "telemetry/telemetry.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"
#include "telemetry/prometheus.h"
#include "telemetry/sinks.h"

enum { CAPACITY = 4096, MOST_CONTENT = 32 << 20 };
static const double ROUND_S = 0.1; /* the longest that the thread sleeps */
static const double SINKS_S = 4;   /* what the sinks have for a flush */
static const double FLUSH_S = 4.6; /* how long a flush waits for them, within the 5 s that it promises */

struct an_telemetry {
    an_sinks sinks;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake, flushed;
    uint64_t written, read; /* records, since the start */
    size_t content_bytes;
    uint64_t flushes_asked, flushes_done;
    bool held_back;           /* the last flush left records that a sink would not take */
    uint64_t losses;          /* counted at the end of the last flush */
    uint64_t losses_reported; /* those that a flush has told its caller of */
    an_sinks_urgency urgency;
    bool abandoned; /* its owner gave up waiting, so the thread frees it */
    an_prometheus_counts counts;
    an_telemetry_record ring[CAPACITY];
};

/* The JSON that the record owns, or NULL. */
static json_t *json_of(const an_telemetry_record *record) {
    return record->kind == AN_TELEMETRY_SPAN ? record->span.content : record->event.fields;
}

static size_t content_size(const an_telemetry_record *record) {
    const json_t *content = json_of(record);
    if (!content) return 0;
    return json_string_length(json_object_get(content, "input")) +
           json_string_length(json_object_get(content, "output"));
}

static void destroy(an_telemetry *t) {
    for (; t->read < t->written; t->read++) json_decref(json_of(&t->ring[t->read % CAPACITY]));
    an_sinks_close(&t->sinks);
    pthread_cond_destroy(&t->wake);
    pthread_cond_destroy(&t->flushed);
    pthread_mutex_destroy(&t->lock);
    free(t);
}

/* Hands what is queued to the sinks, and lets them send. Called with the lock held. Gives how urgent the round was. */
static an_sinks_urgency do_round(an_telemetry *t) {
    uint64_t from = t->read, to = t->written, flushes = t->flushes_asked;
    an_sinks_urgency urgency = t->urgency;
    size_t bytes = 0;
    t->urgency = AN_SINKS_WHEN_DUE;
    pthread_mutex_unlock(&t->lock);
    for (uint64_t i = from; i < to; i++) {
        an_telemetry_record *record = &t->ring[i % CAPACITY];
        an_sinks_add(&t->sinks, record);
        bytes += content_size(record);
        json_decref(json_of(record));
    }
    pthread_mutex_lock(&t->lock);
    AN_ASSERT(t->read == from && t->content_bytes >= bytes);
    t->read = to;
    t->content_bytes -= bytes;
    if (t->read == t->written) t->read = t->written = 0; /* so a quiet server touches little of the ring */
    pthread_mutex_unlock(&t->lock);
    bool all_sent = an_sinks_send(&t->sinks, urgency);
    pthread_mutex_lock(&t->lock);
    if (urgency != AN_SINKS_WHEN_DUE) {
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
    an_sinks_urgency urgency;
    do {
        if (t->urgency == AN_SINKS_WHEN_DUE && t->written - t->read < CAPACITY / 4)
            an_wait(&t->wake, &t->lock, ROUND_S);
        urgency = do_round(t);
    } while (urgency != AN_SINKS_LAST);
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
static bool await_flush(an_telemetry *t, an_sinks_urgency urgency) {
    double began = an_now();
    if (t->flushes_done == t->flushes_asked) atomic_store(&t->sinks.poster.hurry_until, began + SINKS_S);
    t->flushes_asked++;
    uint64_t mine = t->flushes_asked;
    if (urgency > t->urgency) t->urgency = urgency;
    pthread_cond_signal(&t->wake);
    while (t->flushes_done < mine && an_now() < began + FLUSH_S) an_wait(&t->flushed, &t->lock, ROUND_S);
    return t->flushes_done >= mine;
}

bool an_telemetry_flush(an_telemetry *t, bool finish) {
    if (!t) return true;
    pthread_mutex_lock(&t->lock);
    uint64_t reported = t->losses_reported;
    bool done = await_flush(t, finish ? AN_SINKS_FINISH : AN_SINKS_FLUSH);
    bool delivered = done && !t->held_back && t->losses == reported;
    if (done) t->losses_reported = t->losses;
    pthread_mutex_unlock(&t->lock);
    return delivered;
}

void an_telemetry_free(an_telemetry *t) {
    if (!t) return;
    pthread_t thread = t->thread;
    pthread_mutex_lock(&t->lock);
    bool abandoned = !await_flush(t, AN_SINKS_LAST);
    t->abandoned = abandoned;
    pthread_mutex_unlock(&t->lock);
    if (abandoned) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, NULL);
    destroy(t);
}

bool an_telemetry_wants_metrics(const an_telemetry *t) { return t && an_sinks_want(&t->sinks, AN_TELEMETRY_METRICS); }
bool an_telemetry_wants_content(const an_telemetry *t) { return t && t->sinks.settings.content; }
uint64_t an_telemetry_dropped(an_telemetry *t) { return t ? atomic_load(&t->sinks.dropped) : 0; }

/* ---- Recording ---- */

static void enqueue(an_telemetry *t, const an_telemetry_record *record) {
    if (!t) return json_decref(json_of(record));
    size_t bytes = content_size(record);
    bool wanted = an_sinks_want(&t->sinks, record->kind);
    pthread_mutex_lock(&t->lock);
    if (record->kind == AN_TELEMETRY_SPAN) an_prometheus_count(&t->counts, &record->span);
    bool fits = wanted && t->written - t->read < CAPACITY && t->content_bytes + bytes <= MOST_CONTENT;
    if (fits) {
        t->ring[t->written % CAPACITY] = *record;
        t->written++;
        t->content_bytes += bytes;
        if (t->written - t->read == CAPACITY / 4) pthread_cond_signal(&t->wake);
    }
    pthread_mutex_unlock(&t->lock);
    if (!fits) json_decref(json_of(record));
    if (wanted && !fits) atomic_fetch_add(&t->sinks.dropped, 1);
}

void an_telemetry_record_span(an_telemetry *t, const an_span_record *span) {
    AN_ASSERT(!t || (span->method && span->route));
    enqueue(t, &(an_telemetry_record){.kind = AN_TELEMETRY_SPAN, .span = *span});
}

void an_telemetry_record_event(an_telemetry *t, const char *name, json_t *fields) {
    enqueue(t, &(an_telemetry_record){.kind = AN_TELEMETRY_EVENT,
                                      .event = {.name = name, .time_ns = an_wall_ns(), .fields = fields}});
}

void an_telemetry_record_metrics(an_telemetry *t, const an_metric *metrics) {
    if (!an_telemetry_wants_metrics(t)) return;
    pthread_mutex_lock(&t->lock);
    json_int_t requests = (json_int_t)t->counts.request_count, failures = (json_int_t)t->counts.failure_count;
    pthread_mutex_unlock(&t->lock);
    json_t *fields = json_pack("{s:I, s:I, s:I}", "requests_total", requests, "failures_total", failures,
                               "telemetry_dropped_total", (json_int_t)an_telemetry_dropped(t));
    for (; metrics->name; metrics++)
        fields = an_json_put(fields, metrics->name, json_integer((json_int_t)metrics->value));
    enqueue(t, &(an_telemetry_record){.kind = AN_TELEMETRY_METRICS,
                                      .event = {.name = "metrics", .time_ns = an_wall_ns(), .fields = fields}});
}

void an_telemetry_write_prometheus(an_telemetry *t, const an_metric *metrics, an_buffer *out) {
    an_prometheus_write_metrics(metrics, out);
    if (!t) return;
    const an_metric own[] = {{"telemetry_dropped_total", "Records that a full queue or a failing sink lost",
                              (double)an_telemetry_dropped(t)},
                             {0}};
    an_prometheus_write_metrics(own, out);
    pthread_mutex_lock(&t->lock);
    an_prometheus_counts counts = t->counts;
    pthread_mutex_unlock(&t->lock);
    an_prometheus_write_counts(&counts, out);
}
