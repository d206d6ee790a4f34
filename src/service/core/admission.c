/* admission.c: who may wait, and whose turn it is. Work runs on its caller's thread, so a turn costs no hand-over. */
#include "base/clock.h"
#include "service/core/state.h"

static const double LONGEST_SLEEP = 0.05; /* nothing wakes a waiter whose client has left */

an_lanes *an_lanes_of(an_service *service, const an_runner *runner) {
    an_lanes *lanes = service->lanes;
    while (lanes->runner != runner && lanes + 1 < service->lanes + AN_MAX_BACKENDS) lanes++;
    return lanes;
}

static an_code check_room(an_call *call, size_t count) {
    an_service *service = call->service;
    if (service->usage.pending + count <= (size_t)service->settings.max_pending) return ANNEAL_OK;
    service->usage.turned_away++;
    return an_refuse(call, AN_BUSY, "the queue is full, with %zu pending", service->usage.pending);
}

an_code an_check_room(an_call *call) {
    pthread_mutex_lock(&call->service->lock);
    an_code code = check_room(call, 1);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

an_code an_check_choice_count(an_call *call, size_t count) {
    int32_t most = call->service->settings.max_pending;
    if (count <= (size_t)most) return ANNEAL_OK;
    return an_malformed(call, "n", "%zu choices would never fit the queue, which holds %d", count, most);
}

an_code an_take_slots(an_call *call, size_t count) {
    an_service *service = call->service;
    AN_TRY(an_call_check(call));
    AN_TRY(an_check_choice_count(call, count));
    pthread_mutex_lock(&service->lock);
    an_code code = check_room(call, count);
    if (code == ANNEAL_OK) service->usage.pending += count, service->usage.admitted += count;
    pthread_mutex_unlock(&service->lock);
    return code;
}

void an_return_slots(an_service *service, size_t count, size_t executing) {
    pthread_mutex_lock(&service->lock);
    service->usage.pending -= count;
    service->usage.executing -= executing;
    pthread_mutex_unlock(&service->lock);
}

static void append(an_call *call, an_ticket **lane, an_ticket *ticket, bool counted) {
    *ticket = (an_ticket){.call = call, .lane = lane, .counted = counted, .wake = PTHREAD_COND_INITIALIZER};
    while (*lane) lane = &(*lane)->next;
    *lane = ticket;
    call->service->usage.pending += counted;
    call->service->usage.admitted += counted;
}

an_code an_admit(an_call *call, an_ticket **lane, an_ticket *ticket) {
    AN_TRY(an_call_check(call));
    pthread_mutex_lock(&call->service->lock);
    an_code code = check_room(call, 1);
    if (code == ANNEAL_OK) append(call, lane, ticket, true);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

void an_line_up(an_call *call, an_ticket **lane, an_ticket *ticket) {
    pthread_mutex_lock(&call->service->lock);
    append(call, lane, ticket, false);
    pthread_mutex_unlock(&call->service->lock);
}

an_code an_await_turn(an_ticket *ticket) {
    an_service *service = ticket->call->service;
    for (bool running = false; !running;) {
        AN_TRY(an_call_check(ticket->call));
        pthread_mutex_lock(&service->lock);
        running = ticket->running = *ticket->lane == ticket;
        if (running)
            service->usage.executing += ticket->counted;
        else if (atomic_load(&ticket->call->fate) != AN_CANCELLED)
            an_wait(&ticket->wake, &service->lock, fmin(LONGEST_SLEEP, ticket->call->deadline - an_now()));
        pthread_mutex_unlock(&service->lock);
    }
    return ANNEAL_OK;
}

void an_leave(an_ticket *ticket) {
    an_service *service = ticket->call->service;
    pthread_mutex_lock(&service->lock);
    an_ticket **link = ticket->lane;
    while (*link != ticket) link = &(*link)->next;
    *link = ticket->next;
    if (link == ticket->lane && *link) pthread_cond_signal(&(*link)->wake);
    service->usage.pending -= ticket->counted;
    service->usage.executing -= ticket->counted && ticket->running;
    ticket->lane = NULL;
    pthread_mutex_unlock(&service->lock);
    pthread_cond_destroy(&ticket->wake);
}
