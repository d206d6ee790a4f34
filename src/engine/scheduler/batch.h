/* batch.h: the open sequences, and the steps that advance them together. One thread at a time may use a batch. */
#pragma once

#include "engine/scheduler/scheduler_internal.h"

/* `batch` is zeroed; free it even if this fails. `cache_bytes` of 0 keeps nothing between requests. */
an_code an_batch_init(an_batch *batch, an_device *device, an_budget_tenant *tenant, uint64_t cache_bytes,
                      an_error *error);
/* The batch must hold no sequence. It may be freed twice. */
void an_batch_free(an_batch *batch);

/* Takes a list of sequences. */
void an_batch_add(an_batch *batch, an_sequence *sequences);
/* False if no sequence could run. A backend that fails gives way to the next in the list. Other failures are recorded
 * in the sequences that they touch. */
bool an_batch_step(an_batch *batch);
/* Tells the budget what the compiled model and all state hold, and gives the sum. */
uint64_t an_batch_report(an_batch *batch);
/* Moves the sequences that have ended, failed or been cancelled to the front of the list `*done`. */
void an_batch_sweep(an_batch *batch, an_sequence **done);
