/* front.h: what the rest of the service calls in place of its own work, when it is a front. */
#pragma once

#include "service/core/redis.h"
#include "service/core/state.h"
#include "service/fleet/pipe.h"
#include "service/models/generation.h"
#include "service/programs/submissions.h"
#include "service/tensors/wire.h"

#define an_not_on_a_front(call, what)                                                                                  \
    an_refuse(call, AN_REFUSED, "a fleet's front cannot %s: that is each worker's own business", what)

/* ---- jobs.c ---- */

/* All that Redis stores of a chat's order. The 1 is the version of what goes through the pipe. */
#define AN_PIPED_OP "pipe-1"

/* Start from {.call}. */
typedef struct {
    an_call *call;
    an_random_name id;
    bool open; /* it is in Redis, and must be withdrawn if nobody waits for it */
    double renew_at;
    an_buffer bytes;
    an_packet message; /* the last that came */
    an_pipe pipe;      /* a chat's order and messages go through this, and never into a key */
    bool gathers;      /* no message is given until the pipe has them all */
} an_fleet_job;

/* A packet's head for a worker, with the call's place in its trace. It takes over `fields`. */
json_t *an_job_head(const an_call *call, const char *op, json_t *fields);
/* `order` is for the script's enqueue, and is released; so is `input`. `wanted` says what a worker must offer. */
an_code an_job_send(an_fleet_job *job, json_t *order, an_buffer *input, const char *wanted);
/* The same for a job whose input is the message in its pipe. */
an_code an_job_send_piped(an_fleet_job *job, json_t *order, const char *wanted);
/* Waits for a message. A result that is a failure becomes the call's. */
an_code an_job_next(an_fleet_job *job);
/* It may be called again. */
void an_job_end(an_fleet_job *job);

/* ---- kernels.c and records.c ---- */

/* `func`, if there is one, stands in for the source's text. */
an_code an_fleet_lease(an_call *call, const an_source *source, const an_func *func, const an_choices *choices,
                       an_kernel **out);
void an_fleet_free_kernel(an_kernel *kernel);
an_code an_fleet_enter(an_call *call, an_catalog catalog, an_kernel *kernel, bool *replaced);
/* `*out` is NULL if there is none. */
an_code an_fleet_find(an_call *call, an_catalog catalog, const char *name, an_kernel **out);
an_code an_fleet_remove(an_call *call, an_catalog catalog, const char *name, bool *found);
an_code an_fleet_each(an_call *call, an_catalog catalog, void (*visit)(an_kernel *kernel, void *user), void *user);
const char *an_catalog_key(an_catalog catalog);

/* All that a front needs to describe a kernel and check its inputs, so that it never reads the weights. */
json_t *an_kernel_record(const an_kernel *kernel);
an_code an_read_kernel_record(an_call *call, const json_t *record, an_kernel **out);

/* ---- evaluations.c ---- */

an_code an_fleet_evaluate(an_call *call, an_kernel *kernel, const an_item *inputs, size_t count, an_items *outputs);
an_code an_fleet_submit(an_call *call, an_kernel *kernel, const an_items *inputs, an_submission_view *out);
an_code an_fleet_submission(an_call *call, const char *id, bool cancel, an_submission_view *out);

/* ---- models.c ---- */

an_code an_fleet_each_model(an_call *call, bool loaded, an_model_visit_fn *visit, void *user);
/* The name itself, or the default of the oldest worker that has one. */
an_code an_fleet_model_name(an_call *call, const char *name, char out[AN_LONGEST_MODEL_NAME + 1]);
/* `op` is "describe" or "load". */
an_code an_fleet_ask_about(an_call *call, const char *op, const char *name, double keep_s, an_model_view *out);
/* Starts a job for a worker that has the order's model. */
an_code an_start_chat_job(an_fleet_job *job, const char *op, const an_order *order, size_t slots);

/* ---- relay.c ---- */

typedef struct an_relay an_relay;
an_code an_relay_start(an_call *call, const an_order *order, an_generation_view *view, an_relay **out);
an_code an_relay_next(an_relay *relay, an_event *out);
void an_relay_free(an_relay *relay);
an_code an_fleet_count_tokens(an_call *call, const an_order *order, size_t *out);
