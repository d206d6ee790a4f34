/* engine.h: lets any number of threads share one batch.
 *
 * The engine has no thread of its own. A reader with nothing to read drives one step for every open sequence, unless
 * another is driving already; then it waits for that step. The lock is never held during a step. */
#pragma once

#include "engine/device.h"
#include "engine/sequence.h"

typedef struct an_engine an_engine;

/* The device must stay open until the engine has been stopped, and the tenant must outlive the engine. With no tenant
 * it has the device's memory limit to itself. `cache_bytes` of 0 keeps nothing between requests. */
an_code an_engine_new(an_device *device, an_budget_tenant *tenant, uint64_t cache_bytes, an_engine **out,
                      an_error *error);
/* Cancels every sequence, waits for the step under way, and frees all state. Sequences can still be read. */
void an_engine_stop(an_engine *engine);
/* Nothing else may be using it, and its sequences must have been withdrawn. */
void an_engine_free(an_engine *engine);

/* The bytes of state that the sequence will claim at first. It fails if it could not run even alone. */
an_code an_engine_measure(an_engine *engine, const an_sequence *sequence, uint64_t *bytes, an_error *error);
/* Queues a sequence. It must be withdrawn before it is freed. */
an_code an_engine_submit(an_engine *engine, an_sequence *sequence, an_error *error);
/* Waits until the sequence has more than `read` outputs. False if it never will. */
bool an_engine_await(an_engine *engine, an_sequence *sequence, size_t read);
/* Cancels the sequence unless it has ended, and waits until the engine has let go of it. */
void an_engine_withdraw(an_engine *engine, an_sequence *sequence);
/* What the compiled model and all state held after the last step. */
uint64_t an_engine_held_bytes(const an_engine *engine);
/* Empties the prefix cache. */
void an_engine_forget(an_engine *engine);
