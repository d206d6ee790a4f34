/* local_evaluate.h: the only place where the service evaluates. It needs a ticket, which only admission gives. */
#pragma once

#include "service/core/admission.h"
#include "service/programs/program_types.h"

/* Entries of ops.h */
an_code an_local_evaluate(an_call *call, an_lease *lease, const an_item *inputs, size_t count, an_items *outputs);
an_code an_local_reset_state(an_call *call, an_lease *lease);

/* The two halves of an_local_evaluate, for a submission. The first checks the inputs and joins the lane. The second
 * must follow a success of the first; it waits for the turn, evaluates, and leaves the lane. */
an_code an_local_evaluate_accept(an_call *call, an_lease *lease, const an_item *inputs, size_t count,
                                 an_ticket *ticket);
an_code an_local_evaluate_execute(an_ticket *ticket, an_lease *lease, const an_item *inputs, size_t count,
                                  an_items *outputs);
