/* relay.c: a reply that a worker makes. Its first message has the "view", and each of the others is an event. */
#include <stdlib.h>

#include "base/clock.h"
#include "service/fleet/front.h"
#include "service/fleet/messages.h"

static const double RENEW_EVERY_S = 2;

struct an_relay {
    an_fleet_job job;
    size_t choices, open; /* all, and those that have not ended */
    bool has_spoken;      /* an event has been passed on */
    an_arena brief, lasting;

    /* A stream's thread stands still while its client does not read, for longer than a job's lease may last. */
    pthread_t keeper;
    bool keeping;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool leaving;
};

static void *keep_lease(void *relay) {
    an_relay *r = relay;
    pthread_mutex_lock(&r->lock);
    while (!r->leaving) {
        an_wait(&r->wake, &r->lock, RENEW_EVERY_S);
        if (r->leaving) break;
        pthread_mutex_unlock(&r->lock);
        (void)an_redis_run(r->job.pipe.redis, &(an_call){0}, NULL, "await %s", r->job.id.text);
        pthread_mutex_lock(&r->lock);
    }
    pthread_mutex_unlock(&r->lock);
    return NULL;
}

static void stop_keeper(an_relay *r) {
    if (!r->keeping) return;
    pthread_mutex_lock(&r->lock);
    r->leaving = true;
    pthread_cond_signal(&r->wake);
    pthread_mutex_unlock(&r->lock);
    pthread_join(r->keeper, NULL);
}

static const json_t *view_in(const an_relay *r) { return json_object_get(r->job.message.head, "view"); }

an_code an_relay_start(an_call *call, const an_order *order, an_generation_view *view, an_relay **out) {
    an_relay *r = *out = malloc(sizeof *r);
    if (!r) return an_no_memory(AN_ERROR(call));
    *r = (an_relay){.job.call = call,
                    .choices = order->count,
                    .open = order->count,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .wake = PTHREAD_COND_INITIALIZER};
    AN_TRY(an_start_chat_job(&r->job, "generate", order, order->count));
    AN_TRY(an_job_next(&r->job));
    if (!an_read_struct(an_generation_view_fields, view_in(r), view, &r->lasting)) return an_no_memory(AN_ERROR(call));
    /* Until all of a reply that is not streamed is here, another worker can begin it again. */
    r->job.gathers = !order->streams;
    r->keeping = order->streams && an_start_thread(&r->keeper, keep_lease, r);
    return r->keeping || !order->streams ? ANNEAL_OK
                                         : an_fail(AN_ERROR(call), ANNEAL_NO_MEMORY, "cannot start a thread");
}

an_code an_relay_next(an_relay *r, an_event *out) {
    an_call *call = r->job.call;
    *out = (an_event){0};
    an_arena_free(&r->brief);
    if (!r->open) return ANNEAL_OK;
    AN_TRY(an_job_next(&r->job));
    while (view_in(r)) { /* from a worker that has taken the job over */
        if (r->has_spoken) return an_refuse(call, AN_DEVICE_FAILED, "the worker was lost in the middle of the reply");
        AN_TRY(an_job_next(&r->job));
    }
    if (!an_unpack_event(&r->job.message, &r->brief, &r->lasting, out) || out->choice >= r->choices)
        return an_refuse(call, AN_DEVICE_FAILED, "the worker's reply cannot be read");
    r->has_spoken = true;
    r->open -= out->result != NULL;
    if (!r->open) an_job_end(&r->job); /* its memory is then free before the answer is written */
    return ANNEAL_OK;
}

void an_relay_free(an_relay *r) {
    if (!r) return;
    an_job_end(&r->job);
    stop_keeper(r);
    pthread_cond_destroy(&r->wake);
    pthread_mutex_destroy(&r->lock);
    an_arena_free(&r->brief);
    an_arena_free(&r->lasting);
    free(r);
}

an_code an_fleet_count_tokens(an_call *call, const an_order *order, size_t *out) {
    an_fleet_job job = {.call = call};
    an_code code = an_start_chat_job(&job, "count", order, 1);
    if (code == ANNEAL_OK) code = an_job_next(&job);
    *out = (size_t)an_packet_number(&job.message, "tokens");
    an_job_end(&job);
    return code;
}
