/* job.h: a front's side of a job: into a queue, and its messages back. */
#pragma once

#include "backend/remote/packet.h"
#include "service/fleet/pipe.h"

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
} an_front_job;

/* What a worker must offer to take a job, for the message if none does. */
typedef struct {
    enum { AN_NEEDS_BACKEND, AN_NEEDS_MODEL } kind;
    const char *name;
} an_job_need;

/* A packet's head for a worker, with the call's place in its trace. It takes over `fields`. */
json_t *an_front_job_head(const an_call *call, const char *op, json_t *fields);
/* `terms` tell the script's enqueue which queues may take the job, and how to count and keep it. This releases them,
 * and frees `input`. */
an_code an_front_job_send(an_front_job *job, json_t *terms, an_buffer *input, an_job_need need);
/* The same for a job whose input is the message in its pipe. */
an_code an_front_job_send_piped(an_front_job *job, json_t *terms, an_job_need need);
/* Waits for a message. A result that is a failure becomes the call's. */
an_code an_front_job_next(an_front_job *job);
/* Withdraws the job if it is unfinished, and frees what it holds. It may be called again. */
void an_front_job_end(an_front_job *job);
