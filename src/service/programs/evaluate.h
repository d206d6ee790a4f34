/* evaluate.h: evaluations of a lease that the caller waits for. */
#pragma once

#include "service/programs/program_types.h"

/* Checks the inputs, takes a slot, waits its turn, and fills the empty `outputs`. A failure leaves the lease's state as
 * it was. */
an_code an_evaluate(an_call *call, an_lease *lease, const an_item *inputs, size_t count, an_items *outputs);
/* Zeroes the state, after the evaluations that are already waiting. */
an_code an_evaluate_reset_state(an_call *call, an_lease *lease);

enum { AN_LARGEST_BATCH = 4096 };
/* Gets one item's outputs, or NULL with its failure in the call. */
typedef void an_batch_item_fn(const an_items *outputs, void *user);
/* Evaluates the items one after another, each admitted alone. It fails as a whole only if none could begin. */
an_code an_evaluate_batch(an_call *call, an_lease *lease, const an_items *inputs, size_t inputs_per_item,
                          an_batch_item_fn *on_item, void *user);
