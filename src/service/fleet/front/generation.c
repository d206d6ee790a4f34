#include "service/fleet/front/generation.h"

#include <stdlib.h>

#include "base/clock.h"
#include "service/core/thread.h"
#include "service/fleet/front/chat_job.h"
#include "service/fleet/messages.h"
#include "service/models/generation_internal.h"
#include "service/models/reply_limits.h"

static const double RENEW_EVERY_S = 2;

typedef struct {
    an_generation common;
    an_front_job job;
    size_t choices, open; /* all, and those that have not ended */
    bool has_spoken;      /* an event has been passed on */
    an_arena brief;       /* for the last piece */
    an_arena lasting;     /* for the view and the results */

    /* A job expires unless its front renews it. A stream's own thread cannot, while it waits for a client that does not
     * read, so another thread does. */
    pthread_t renewer;
    bool renewing;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool leaving;
} relay;

static void *renew_job(void *user) {
    relay *r = user;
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

static void stop_renewing(relay *r) {
    if (!r->renewing) return;
    pthread_mutex_lock(&r->lock);
    r->leaving = true;
    pthread_cond_signal(&r->wake);
    pthread_mutex_unlock(&r->lock);
    pthread_join(r->renewer, NULL);
}

static const json_t *view_in(const relay *r) { return json_object_get(r->job.message.head, "view"); }

/* About what the pieces of a reply that is not streamed take, as they come from the worker. */
static uint64_t gathered_bytes(const an_generation_order *order, const an_generation_view *view) {
    enum { FOR_PIECE = 64, FOR_LOGPROB = 20 };
    if (order->streams || order->choices->logprobs < 0) return 0;
    uint64_t each = FOR_PIECE + (uint64_t)(order->choices->logprobs + 1) * FOR_LOGPROB;
    return order->count * (uint64_t)view->most_tokens * each;
}

an_code an_front_generation_start(an_call *call, const an_generation_order *order, an_generation **out) {
    relay *r = malloc(sizeof *r);
    if (!r) return an_no_memory(AN_ERROR(call));
    *r = (relay){.common.call = call,
                 .job.call = call,
                 .choices = order->count,
                 .open = order->count,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .wake = PTHREAD_COND_INITIALIZER};
    *out = &r->common;
    an_generation_view *view = &r->common.view;
    AN_TRY(an_chat_job_start(&r->job, "generate", order, order->count));
    AN_TRY(an_front_job_next(&r->job));
    if (!an_struct_from_json(an_generation_view_fields, view_in(r), view, &r->lasting))
        return an_no_memory(AN_ERROR(call));
    AN_TRY(an_call_reserve(call, gathered_bytes(order, view)));
    AN_TRY(an_reply_reserve_logprobs(call, order, view->most_tokens));
    /* Until all of a reply that is not streamed is here, another worker can begin it again. */
    r->job.gathers = !order->streams;
    if (!order->streams) return ANNEAL_OK;
    r->renewing = an_thread_start(&r->renewer, renew_job, r);
    return r->renewing ? ANNEAL_OK : an_fail(AN_ERROR(call), ANNEAL_NO_MEMORY, "cannot start a thread");
}

an_code an_front_generation_next(an_generation *common, an_generation_event *out) {
    relay *r = (relay *)common;
    an_call *call = r->job.call;
    an_arena_free(&r->brief);
    if (!r->open) return ANNEAL_OK;
    AN_TRY(an_front_job_next(&r->job));
    while (view_in(r)) { /* from a worker that has taken the job over */
        if (r->has_spoken) return an_refuse(call, AN_DEVICE_FAILED, "the worker was lost in the middle of the reply");
        AN_TRY(an_front_job_next(&r->job));
    }
    if (!an_message_read_event(&r->job.message, &r->brief, &r->lasting, out) || out->choice >= r->choices)
        return an_refuse(call, AN_DEVICE_FAILED, "the worker's reply cannot be read");
    r->has_spoken = true;
    if (out->result) r->open--;
    if (!r->open) an_front_job_end(&r->job); /* its memory is then free before the answer is written */
    return ANNEAL_OK;
}

void an_front_generation_free(an_generation *common) {
    relay *r = (relay *)common;
    an_front_job_end(&r->job);
    stop_renewing(r);
    pthread_cond_destroy(&r->wake);
    pthread_mutex_destroy(&r->lock);
    an_arena_free(&r->brief);
    an_arena_free(&r->lasting);
    free(r);
}

an_code an_front_generation_count_tokens(an_call *call, const an_generation_order *order, size_t *out) {
    an_front_job job = {.call = call};
    an_code code = an_chat_job_start(&job, "count", order, 1);
    if (code == ANNEAL_OK) code = an_front_job_next(&job);
    *out = (size_t)an_packet_number(&job.message, "tokens");
    an_front_job_end(&job);
    return code;
}
