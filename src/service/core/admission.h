/* admission.h: how much work may wait, and whose turn it is.
 *
 * A slot is one of the `max_pending` pieces of work that may be queued or executing. When none is free, new work is
 * refused. A lane is a first-in, first-out queue whose work runs one piece at a time, because each piece uses every
 * core. A ticket is one caller's entry in a lane. The work runs on that caller's thread, so no thread hands it over. */
#pragma once

#include "service/core/call.h"
#include "service/core/service_internal.h"

typedef struct an_ticket {
    an_call *call;
    struct an_ticket **lane; /* NULL once it has left */
    struct an_ticket *next;
    bool has_slot, running;
    pthread_cond_t wake;
} an_ticket;

/* Fails if no slot is free now. It is for a call that would do costly work before it asks for one. */
an_code an_admission_check_room(an_call *call);
/* Fails if so many choices of a reply would not fit even in an empty queue. */
an_code an_admission_check_choices(an_call *call, size_t count);

/* Takes `count` slots or none, for work that waits in no lane, or that moves between lanes. */
an_code an_admission_take_slots(an_call *call, size_t count);
/* `executing` is how many of them the caller has counted in the service's usage as executing. */
void an_admission_return_slots(an_service *service, size_t count, size_t executing);

/* Backends with one device share them. One that is not of this machine gets a spare set of lanes. */
an_lanes *an_admission_lanes(an_service *service, const an_backend *backend);
/* Takes a slot and joins the lane. After a success, call an_admission_leave. */
an_code an_admission_enter(an_call *call, an_ticket **lane, an_ticket *ticket);
/* Joins the lane with no slot. Call an_admission_leave afterwards. */
void an_admission_line_up(an_call *call, an_ticket **lane, an_ticket *ticket);
/* Waits until the ticket is first in its lane, or its call should stop. */
an_code an_admission_await_turn(an_ticket *ticket);
/* Whether an_admission_await_turn would return at once. */
bool an_admission_is_first(const an_ticket *ticket);
/* Leaves the lane, and returns the ticket's slot if it has one. */
void an_admission_leave(an_ticket *ticket);
