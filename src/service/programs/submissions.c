/* submissions.c: each waits its turn on a thread of its own, as any caller does. Admission bounds their number. */
#include "service/programs/submissions.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "service/fleet/front.h"

/* For a cancelled one to give its slot back, so that the caller can use it at once. */
static const double PATIENCE = 1;

typedef struct an_submission {
    an_submission_view view; /* under the lock */
    an_call call;
    an_ticket ticket;
    an_kernel *kernel;
    an_items inputs;
    bool finished;
    double finished_at;
    struct an_submission *next_finished;
} submission;

static void destroy(submission *s) {
    an_items_free(&s->inputs);
    an_items_free(&s->view.outputs);
    free(s);
}

void an_prune_submissions(an_service *service, double now) {
    const an_service_settings *settings = &service->settings;
    for (submission *s; (s = service->oldest_finished);) {
        if (service->finished <= (size_t)settings->keep_submissions &&
            service->finished_bytes <= settings->max_output && now - s->finished_at < settings->submission_ttl)
            return;
        service->oldest_finished = s->next_finished;
        service->finished--;
        service->finished_bytes -= an_items_bytes(&s->view.outputs);
        an_table_take(&service->submissions, s->view.id);
        destroy(s);
    }
}

static void record(an_service *service, submission *s, an_code code) {
    int fate = AN_OPEN;
    (void)atomic_compare_exchange_strong(&s->call.fate, &fate, AN_COMMITTED);
    s->view.stage = fate == AN_CANCELLED ? AN_WITHDRAWN : code == ANNEAL_OK ? AN_COMPLETED : AN_FAILED;
    s->view.failure = s->call.failure;
    s->finished = true;
    s->finished_at = an_now();
    *(service->oldest_finished ? &service->newest_finished->next_finished : &service->oldest_finished) = s;
    service->newest_finished = s;
    service->finished++;
    service->finished_bytes += an_items_bytes(&s->view.outputs);
    service->usage.calls--;
    an_prune_submissions(service, s->finished_at);
    pthread_cond_broadcast(&service->ended);
}

static void *work(void *context) {
    submission *s = context;
    an_service *service = s->call.service;
    an_items outputs = {0};
    an_code code = an_execute(&s->ticket, s->kernel, s->inputs.at, s->inputs.count, &outputs);
    an_span_end(&s->call, 0);
    uint64_t input_bytes = an_items_bytes(&s->inputs);
    an_items_free(&s->inputs);
    an_kernel_release(s->kernel);
    pthread_mutex_lock(&service->lock);
    service->waiting_bytes -= input_bytes;
    s->view.outputs = outputs;
    record(service, s, code);
    pthread_mutex_unlock(&service->lock);
    return NULL;
}

/* Once this succeeds, the submission belongs to its thread. */
static an_code launch(submission *s, an_submission_view *out) {
    an_service *service = s->call.service;
    AN_TRY(an_accept(&s->call, s->kernel, s->inputs.at, s->inputs.count, &s->ticket));
    *out = s->view;
    pthread_mutex_lock(&service->lock);
    an_prune_submissions(service, an_now());
    uint64_t bytes = an_items_bytes(&s->inputs);
    bool fits = !service->waiting_bytes || service->waiting_bytes + bytes <= service->settings.max_output;
    bool started = fits && an_table_put(&service->submissions, out->id, s) && an_start_thread(NULL, work, s);
    if (started) {
        service->waiting_bytes += bytes;
        an_hold(s->kernel);
        service->usage.calls++;
    } else {
        an_table_take(&service->submissions, out->id);
    }
    pthread_mutex_unlock(&service->lock);
    if (started) return ANNEAL_OK;
    an_leave(&s->ticket);
    if (!fits) return an_refuse(&s->call, AN_BUSY, "the inputs of unfinished submissions take up the memory for them");
    return an_refuse(&s->call, AN_BUSY, "the system has no room for another thread");
}

an_code an_submit(an_call *call, an_kernel *kernel, const an_items *inputs, an_submission_view *out) {
    if (call->service->fleet) return an_fleet_submit(call, kernel, inputs, out);
    an_random_name id;
    AN_TRY(an_new_name(&id, AN_ERROR(call)));
    submission *s = calloc(1, sizeof *s);
    if (!s) return an_no_memory(AN_ERROR(call));
    s->call.service = call->service;
    s->call.deadline = call->deadline;
    an_span_begin(&s->call, an_traceparent_of(&call->span.trace).text, "job", "evaluate");
    s->kernel = kernel;
    memcpy(s->view.id, id.text, sizeof s->view.id);
    (void)snprintf(s->view.backend, sizeof s->view.backend, "%s", kernel->shared->program->info.backend);
    an_code code = an_items_add_all(&s->inputs, inputs, AN_ERROR(&s->call));
    if (code == ANNEAL_OK) code = launch(s, out);
    if (code == ANNEAL_OK) return code;
    call->failure = s->call.failure;
    destroy(s);
    return code;
}

const char *an_stage_name(an_stage stage) {
    static const char *const names[] = {[AN_QUEUED] = "queued",
                                        [AN_EXECUTING] = "executing",
                                        [AN_COMPLETED] = "completed",
                                        [AN_FAILED] = "failed",
                                        [AN_WITHDRAWN] = "cancelled"};
    return names[stage];
}

an_code an_no_submission(an_call *call, const char *id) {
    return an_refuse(call, AN_UNKNOWN_NAME, "there is no submission \"%.80s\"; finished ones are kept only for a while",
                     id);
}

static an_code copy_view(an_call *call, const char *id, const submission *s, an_submission_view *out) {
    if (!s) return an_no_submission(call, id);
    *out = s->view;
    out->outputs = (an_items){0};
    if (!s->finished)
        out->stage = atomic_load(&s->call.fate) == AN_CANCELLED ? AN_WITHDRAWN
                     : s->ticket.running                        ? AN_EXECUTING
                                                                : AN_QUEUED;
    return an_items_add_all(&out->outputs, &s->view.outputs, AN_ERROR(call));
}

an_code an_find_submission(an_call *call, const char *id, an_submission_view *out) {
    an_service *service = call->service;
    if (service->fleet) return an_fleet_submission(call, id, false, out);
    pthread_mutex_lock(&service->lock);
    an_prune_submissions(service, an_now());
    an_code code = copy_view(call, id, an_table_get(&service->submissions, id), out);
    pthread_mutex_unlock(&service->lock);
    return code;
}

an_code an_cancel_submission(an_call *call, const char *id, an_submission_view *out) {
    an_service *service = call->service;
    if (service->fleet) return an_fleet_submission(call, id, true, out);
    pthread_mutex_lock(&service->lock);
    submission *s = an_table_get(&service->submissions, id);
    if (s && atomic_compare_exchange_strong(&s->call.fate, &(int){AN_OPEN}, AN_CANCELLED) && s->ticket.lane)
        pthread_cond_signal(&s->ticket.wake);
    an_code code = copy_view(call, id, s, out);
    for (double until = an_now() + PATIENCE; code == ANNEAL_OK && s && !s->finished && an_now() < until;) {
        an_wait(&service->ended, &service->lock, until - an_now());
        s = an_table_get(&service->submissions, id); /* it may have been pruned already */
        if (s) code = copy_view(call, id, s, out);
    }
    pthread_mutex_unlock(&service->lock);
    return code;
}
