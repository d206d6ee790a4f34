#include "service/programs/local_evaluate.h"

#include <stdlib.h>

#include "backend/remote/remote.h"
#include "base/clock.h"
#include "base/watch.h"
#include "service/programs/descriptors.h"
#include "service/programs/lease.h"
#include "service/programs/lease_limits.h"
#include "service/programs/outputs.h"
#include "service/programs/program_cache.h"

static an_ticket **lane_of(const an_lease *lease) {
    if (an_is_remote(an_lease_info(lease)->backend)) return &lease->compiled->lane;
    return &an_admission_lanes(lease->service, lease->compiled->program->backend)->evaluating;
}

an_code an_local_evaluate_accept(an_call *call, an_lease *lease, const an_item *inputs, size_t count,
                                 an_ticket *ticket) {
    AN_TRY(an_lease_check_inputs(call, lease, inputs, count));
    return an_admission_enter(call, lane_of(lease), ticket);
}

/* ---- One evaluation ---- */

typedef struct {
    an_call *call;
    const an_lease *lease;
    an_items *outputs;
    an_failure own; /* why the service stopped it; the backend's error would only say that it was stopped */
} evaluation;

static an_code keep_failure(evaluation *e, an_code code) {
    if (code != ANNEAL_OK) e->own = e->call->failure;
    return code;
}

static bool should_stop(void *user) {
    evaluation *e = user;
    return keep_failure(e, an_call_check(e->call)) != ANNEAL_OK;
}

static an_code take_output(evaluation *e, size_t i) {
    an_call *call = e->call;
    const an_tensor *from = &e->lease->compiled->program->outputs[i];
    an_type type = from->type;
    if (e->lease->described) AN_TRY(an_descriptors_read_as(call, &e->lease->outputs.at[i], &type));
    uint64_t bytes = an_type_bytes(&type);
    AN_TRY(an_outputs_hold(call, bytes));
    void *data;
    AN_TRY(an_items_add_new(e->outputs, e->lease->outputs.at[i].name, &type, &data, AN_ERROR(call)));
    an_watch watch = {.interrupted = should_stop, .user = e};
    an_copy_bytes((an_pace){&watch, 0}, data, from->data, bytes);
    return an_has_stopped(&watch) ? AN_ERROR(call)->code : ANNEAL_OK;
}

/* The state changes only if this succeeds. */
static an_code deliver(void *user, an_error *error) {
    (void)error;
    evaluation *e = user;
    for (size_t i = 0; i < e->lease->outputs.count; i++) AN_TRY(keep_failure(e, take_output(e, i)));
    AN_TRY(keep_failure(e, an_call_check(e->call)));
    if (e->call->confirm) AN_TRY(keep_failure(e, e->call->confirm(e->call, e->outputs)));
    int earlier = AN_FATE_OPEN;
    (void)atomic_compare_exchange_strong(&e->call->fate, &earlier, AN_FATE_COMMITTED);
    return earlier == AN_FATE_CANCELLED ? keep_failure(e, an_call_check(e->call)) : ANNEAL_OK;
}

static void account(an_lease *lease, an_code code, double seconds) {
    an_lease_limits_count_working_memory(lease);
    size_t outcome = code == ANNEAL_OK ? 0 : 1;
    pthread_mutex_lock(&lease->service->lock);
    lease->stats.counts[outcome]++;
    lease->stats.nanoseconds[outcome] += (uint64_t)(seconds * 1e9);
    lease->stats.last_ms = (int64_t)(an_wall_ns() / 1000000);
    pthread_mutex_unlock(&lease->service->lock);
    /* The device may have lost the program, so sending it again must compile it again. */
    if (code == ANNEAL_BACKEND) an_program_cache_evict(lease->service, lease->compiled);
}

static an_code run(an_call *call, an_lease *lease, const an_item *inputs, size_t count, an_items *outputs) {
    anneal_tensor *tensors = an_items_to_public(inputs, count);
    if (!tensors) return an_no_memory(AN_ERROR(call));
    evaluation e = {.call = call, .lease = lease, .outputs = outputs};
    an_traceparent parent = an_traceparent_of(&call->span.trace);
    an_evaluation hooks = {
        .traceparent = parent.text, .interrupted = should_stop, .deliver = deliver, .user = &e, .state = &lease->state};
    double began = an_now();
    an_code code = an_program_run(lease->compiled->program, tensors, count, hooks, AN_ERROR(call));
    an_lease_note_evaluation(call, lease, an_now() - began);
    if (e.own.error.code != ANNEAL_OK) call->failure = e.own;
    account(lease, code, call->evaluation_s);
    free(tensors);
    return code;
}

an_code an_local_evaluate_execute(an_ticket *ticket, an_lease *lease, const an_item *inputs, size_t count,
                                  an_items *outputs) {
    an_call *call = ticket->call;
    an_code code = an_admission_await_turn(ticket);
    if (code == ANNEAL_OK) code = an_outputs_expect(call, &lease->outputs);
    if (code == ANNEAL_OK) code = run(call, lease, inputs, count, outputs);
    an_admission_leave(ticket);
    if (code != ANNEAL_OK) an_outputs_discard(call, outputs);
    return code;
}

an_code an_local_evaluate(an_call *call, an_lease *lease, const an_item *inputs, size_t count, an_items *outputs) {
    an_ticket ticket;
    AN_TRY(an_local_evaluate_accept(call, lease, inputs, count, &ticket));
    return an_local_evaluate_execute(&ticket, lease, inputs, count, outputs);
}

an_code an_local_reset_state(an_call *call, an_lease *lease) {
    if (!lease->state_bytes) return ANNEAL_OK;
    an_ticket ticket;
    an_admission_line_up(call, lane_of(lease), &ticket);
    an_code code = an_admission_await_turn(&ticket);
    if (code == ANNEAL_OK) an_program_reset_state(lease->compiled->program, &lease->state);
    an_admission_leave(&ticket);
    return code;
}
