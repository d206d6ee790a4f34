#include "service/programs/local_submissions.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"
#include "service/core/random_name.h"
#include "service/core/thread.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"
#include "service/programs/local_evaluate.h"
#include "service/programs/submissions.h"

/* How long cancelling waits for the submission to give its slot back, so that the caller can use it at once. */
static const double CANCEL_WAIT_S = 1;

typedef struct an_submission {
    an_submission_view view; /* under the lock */
    an_call call;
    an_ticket ticket;
    an_lease *lease;
    an_items inputs;
    bool finished;
    double finished_at;
    struct an_submission *next_finished;
} submission;

/* Under the service's lock. */
typedef struct an_submissions {
    an_table by_id;
    submission *oldest_finished, *newest_finished;
    size_t finished;
    uint64_t waiting_bytes;  /* the inputs of those that have not finished */
    uint64_t finished_bytes; /* the outputs of the others */
} an_submissions;

static void destroy(submission *s) {
    an_items_free(&s->inputs);
    an_items_free(&s->view.outputs);
    free(s);
}

/* With the lock held: frees the oldest finished ones, until the rest are within the limits. */
static void prune(an_service *service, double now) {
    const an_service_settings *settings = &service->settings;
    an_submissions *all = service->submissions;
    while (all->oldest_finished) {
        submission *s = all->oldest_finished;
        bool fits = all->finished <= (size_t)settings->keep_submissions && all->finished_bytes <= settings->max_output;
        if (fits && now - s->finished_at < settings->submission_ttl) return;
        all->oldest_finished = s->next_finished;
        all->finished--;
        all->finished_bytes -= an_items_bytes(&s->view.outputs);
        an_table_take(&all->by_id, s->view.id);
        service->usage.submissions--;
        destroy(s);
    }
}

an_code an_local_submissions_open(an_service *service, an_error *error) {
    service->submissions = calloc(1, sizeof *service->submissions);
    return service->submissions ? ANNEAL_OK : an_no_memory(error);
}

void an_local_submissions_close(an_service *service) {
    if (!service->submissions) return;
    prune(service, INFINITY);
    AN_ASSERT(an_table_count(&service->submissions->by_id) == 0);
    an_table_free(&service->submissions->by_id);
    free(service->submissions);
}

void an_local_submissions_prune(an_service *service) {
    pthread_mutex_lock(&service->lock);
    prune(service, an_now());
    pthread_mutex_unlock(&service->lock);
}

/* With the lock held. It may free the submission. */
static void finish(an_service *service, submission *s, an_code code) {
    an_submissions *all = service->submissions;
    int earlier = AN_FATE_OPEN;
    (void)atomic_compare_exchange_strong(&s->call.fate, &earlier, AN_FATE_COMMITTED);
    if (earlier == AN_FATE_CANCELLED)
        s->view.stage = AN_SUBMISSION_CANCELLED;
    else
        s->view.stage = code == ANNEAL_OK ? AN_SUBMISSION_COMPLETED : AN_SUBMISSION_FAILED;
    s->view.failure = s->call.failure;
    s->finished = true;
    s->finished_at = an_now();
    if (all->oldest_finished)
        all->newest_finished->next_finished = s;
    else
        all->oldest_finished = s;
    all->newest_finished = s;
    all->finished++;
    all->finished_bytes += an_items_bytes(&s->view.outputs);
    service->usage.calls--;
    prune(service, s->finished_at);
    pthread_cond_broadcast(&service->call_ended);
}

static void *work(void *context) {
    submission *s = context;
    an_service *service = s->call.service;
    an_items outputs = {0};
    an_code code = an_local_evaluate_execute(&s->ticket, s->lease, s->inputs.at, s->inputs.count, &outputs);
    an_call_end_span(&s->call, 0);
    uint64_t input_bytes = an_items_bytes(&s->inputs);
    an_items_free(&s->inputs);
    an_lease_release(s->lease);
    pthread_mutex_lock(&service->lock);
    service->submissions->waiting_bytes -= input_bytes;
    s->view.outputs = outputs;
    finish(service, s, code);
    pthread_mutex_unlock(&service->lock);
    return NULL;
}

/* Once this succeeds, the submission belongs to its thread. */
static an_code launch(submission *s, an_submission_view *out) {
    an_service *service = s->call.service;
    AN_TRY(an_local_evaluate_accept(&s->call, s->lease, s->inputs.at, s->inputs.count, &s->ticket));
    *out = s->view;
    pthread_mutex_lock(&service->lock);
    prune(service, an_now());
    uint64_t bytes = an_items_bytes(&s->inputs);
    uint64_t waiting = service->submissions->waiting_bytes;
    bool fits = waiting == 0 || waiting + bytes <= service->settings.max_output;
    bool started = fits && an_table_put(&service->submissions->by_id, out->id, s) && an_thread_start(NULL, work, s);
    if (started) {
        service->submissions->waiting_bytes += bytes;
        an_lease_hold(s->lease);
        service->usage.calls++;
        service->usage.submissions++;
    } else {
        an_table_take(&service->submissions->by_id, out->id);
    }
    pthread_mutex_unlock(&service->lock);
    if (started) return ANNEAL_OK;
    an_admission_leave(&s->ticket);
    if (!fits) return an_refuse(&s->call, AN_BUSY, "the inputs of unfinished submissions take up the memory for them");
    return an_refuse(&s->call, AN_BUSY, "the system has no room for another thread");
}

an_code an_local_submission_start(an_call *call, an_lease *lease, const an_items *inputs, an_submission_view *out) {
    an_random_name id;
    AN_TRY(an_random_name_new(&id, AN_ERROR(call)));
    submission *s = calloc(1, sizeof *s);
    if (!s) return an_no_memory(AN_ERROR(call));
    s->call.service = call->service;
    s->call.deadline = call->deadline;
    an_call_begin_span(&s->call, an_traceparent_of(&call->span.trace).text, "job", "evaluate");
    s->lease = lease;
    memcpy(s->view.id, id.text, sizeof s->view.id);
    (void)snprintf(s->view.backend, sizeof s->view.backend, "%s", an_lease_info(lease)->backend);
    an_code code = an_items_add_all(&s->inputs, inputs, AN_ERROR(&s->call));
    if (code == ANNEAL_OK) code = launch(s, out);
    if (code == ANNEAL_OK) return code;
    call->failure = s->call.failure;
    destroy(s);
    return code;
}

static an_submission_stage stage_of(const submission *s) {
    if (s->finished) return s->view.stage;
    if (atomic_load(&s->call.fate) == AN_FATE_CANCELLED) return AN_SUBMISSION_CANCELLED;
    return s->ticket.running ? AN_SUBMISSION_EXECUTING : AN_SUBMISSION_QUEUED;
}

static an_code copy_view(an_call *call, const char *id, const submission *s, an_submission_view *out) {
    if (!s) return an_submission_unknown(call, id);
    *out = s->view;
    out->outputs = (an_items){0};
    out->stage = stage_of(s);
    return an_items_add_all(&out->outputs, &s->view.outputs, AN_ERROR(call));
}

an_code an_local_submission_find(an_call *call, const char *id, an_submission_view *out) {
    an_service *service = call->service;
    pthread_mutex_lock(&service->lock);
    prune(service, an_now());
    an_code code = copy_view(call, id, an_table_get(&service->submissions->by_id, id), out);
    pthread_mutex_unlock(&service->lock);
    return code;
}

an_code an_local_submission_cancel(an_call *call, const char *id, an_submission_view *out) {
    an_service *service = call->service;
    pthread_mutex_lock(&service->lock);
    submission *s = an_table_get(&service->submissions->by_id, id);
    bool cancelled = s && atomic_compare_exchange_strong(&s->call.fate, &(int){AN_FATE_OPEN}, AN_FATE_CANCELLED);
    if (cancelled && s->ticket.lane) pthread_cond_signal(&s->ticket.wake);
    an_code code = copy_view(call, id, s, out);
    double until = an_now() + CANCEL_WAIT_S;
    while (code == ANNEAL_OK && s && !s->finished && an_now() < until) {
        an_wait(&service->call_ended, &service->lock, until - an_now());
        s = an_table_get(&service->submissions->by_id, id); /* it may have been pruned already */
        if (s) code = copy_view(call, id, s, out);
    }
    pthread_mutex_unlock(&service->lock);
    return code;
}
