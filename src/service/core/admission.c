#include "service/core/admission.h"

#include "base/assert.h"
#include "base/clock.h"

static const double LONGEST_SLEEP = 0.05; /* nothing wakes a waiter whose client has left */

static bool serves(const an_lanes *lanes, const an_backend *backend) {
    if (!lanes->backend || !backend) return lanes->backend == backend;
    return strcmp(lanes->backend->device, backend->device) == 0;
}

an_lanes *an_admission_lanes(an_service *service, const an_backend *backend) {
    an_lanes *lanes = service->lanes;
    while (!serves(lanes, backend) && lanes + 1 < service->lanes + AN_MAX_BACKENDS) lanes++;
    return lanes;
}

static an_code check_room(an_call *call, size_t count) {
    an_service *service = call->service;
    if (service->usage.pending + count <= (size_t)service->settings.max_pending) return ANNEAL_OK;
    service->usage.turned_away++;
    return an_refuse(call, AN_BUSY, "the queue is full, with %zu pending", service->usage.pending);
}

static void count_slots(an_service *service, size_t count) {
    service->usage.pending += count;
    service->usage.admitted += count;
}

an_code an_admission_check_room(an_call *call) {
    pthread_mutex_lock(&call->service->lock);
    an_code code = check_room(call, 1);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

an_code an_admission_check_choices(an_call *call, size_t count) {
    int32_t most = call->service->settings.max_pending;
    if (count <= (size_t)most) return ANNEAL_OK;
    return an_malformed(call, "n", "%zu choices would never fit the queue, which holds %d", count, most);
}

an_code an_admission_take_slots(an_call *call, size_t count) {
    an_service *service = call->service;
    AN_TRY(an_call_check(call));
    AN_TRY(an_admission_check_choices(call, count));
    pthread_mutex_lock(&service->lock);
    an_code code = check_room(call, count);
    if (code == ANNEAL_OK) count_slots(service, count);
    pthread_mutex_unlock(&service->lock);
    return code;
}

void an_admission_return_slots(an_service *service, size_t count, size_t executing) {
    pthread_mutex_lock(&service->lock);
    AN_ASSERT(service->usage.pending >= count && service->usage.executing >= executing);
    service->usage.pending -= count;
    service->usage.executing -= executing;
    pthread_mutex_unlock(&service->lock);
}

static void append(an_call *call, an_ticket **lane, an_ticket *ticket, bool has_slot) {
    *ticket = (an_ticket){.call = call, .lane = lane, .has_slot = has_slot, .wake = PTHREAD_COND_INITIALIZER};
    while (*lane) lane = &(*lane)->next;
    *lane = ticket;
    if (has_slot) count_slots(call->service, 1);
}

an_code an_admission_enter(an_call *call, an_ticket **lane, an_ticket *ticket) {
    AN_TRY(an_call_check(call));
    pthread_mutex_lock(&call->service->lock);
    an_code code = check_room(call, 1);
    if (code == ANNEAL_OK) append(call, lane, ticket, true);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

void an_admission_line_up(an_call *call, an_ticket **lane, an_ticket *ticket) {
    pthread_mutex_lock(&call->service->lock);
    append(call, lane, ticket, false);
    pthread_mutex_unlock(&call->service->lock);
}

an_code an_admission_await_turn(an_ticket *ticket) {
    an_service *service = ticket->call->service;
    for (bool running = false; !running;) {
        AN_TRY(an_call_check(ticket->call));
        pthread_mutex_lock(&service->lock);
        running = *ticket->lane == ticket;
        ticket->running = running;
        if (running && ticket->has_slot) service->usage.executing++;
        if (!running && atomic_load(&ticket->call->fate) != AN_FATE_CANCELLED)
            an_wait(&ticket->wake, &service->lock, fmin(LONGEST_SLEEP, ticket->call->deadline - an_now()));
        pthread_mutex_unlock(&service->lock);
    }
    return ANNEAL_OK;
}

bool an_admission_is_first(const an_ticket *ticket) {
    pthread_mutex_lock(&ticket->call->service->lock);
    bool first = *ticket->lane == ticket;
    pthread_mutex_unlock(&ticket->call->service->lock);
    return first;
}

void an_admission_leave(an_ticket *ticket) {
    AN_ASSERT(ticket->lane);
    an_service *service = ticket->call->service;
    pthread_mutex_lock(&service->lock);
    an_ticket **link = ticket->lane;
    while (*link != ticket) link = &(*link)->next;
    *link = ticket->next;
    if (link == ticket->lane && *link) pthread_cond_signal(&(*link)->wake);
    if (ticket->has_slot) service->usage.pending--;
    if (ticket->has_slot && ticket->running) service->usage.executing--;
    ticket->lane = NULL;
    pthread_mutex_unlock(&service->lock);
    pthread_cond_destroy(&ticket->wake);
}
