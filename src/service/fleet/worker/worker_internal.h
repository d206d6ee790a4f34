/* worker_internal.h: the fields of a fleet's worker, and of the jobs that it runs. */
#pragma once

#include "service/core/service_internal.h"
#include "service/fleet/pipe.h"
#include "service/fleet/worker/prefix_claims.h"

/* A job that this worker has started. */
typedef struct an_fleet_task {
    struct an_fleet_task *next;
    struct an_fleet_worker *worker;
    an_call call;
    an_random_name id;
    long long turn;   /* counts the job's starts; only the worker that has the latest may record a result */
    uint64_t beaten;  /* the last round of heartbeats that included it */
    atomic_bool lost; /* it was cancelled, or another worker has it now */
    an_buffer input, output;
    uint64_t output_bytes; /* of tensors */
    an_pipe pipe;          /* of a chat, whose output then goes through it */
} an_fleet_task;

/* A thread that reads some queues, and runs up to `capacity` of their jobs at once. */
typedef struct {
    struct an_fleet_worker *worker;
    size_t capacity;
    size_t threads; /* its own, and one for each job */
    size_t queue_count;
    an_buffer names;    /* the queues', as JSON */
    const char **words; /* the command that reads them */
    an_arena arena;
} an_consumer;

typedef struct an_fleet_worker {
    an_service *service;
    an_redis *redis;
    an_random_name id;
    double takeover_s;
    int life_ms;                                /* the same, as the script takes it */
    json_t *about;                              /* the part of its announcement that never changes */
    an_buffer queues;                           /* all that it reads, as JSON */
    an_consumer consumers[AN_MAX_BACKENDS + 2]; /* one for each backend's evaluations, one for compiles, one for chat */
    size_t consumer_count;
    pthread_t heartbeat;
    bool has_heartbeat;
    atomic_bool draining, leaving;
    an_prefix_claims claims;

    pthread_mutex_t lock; /* for what follows, and the consumers' `threads` */
    pthread_cond_t changed;
    size_t threads; /* that may yet start a job, or are running one */
    an_fleet_task *tasks;
    an_table leases; /* by the name of their source, least recently used first */
} an_fleet_worker;

/* How often it announces itself, and looks for jobs whose worker has gone silent. */
static inline double an_fleet_round_s(const an_fleet_worker *w) { return fmin(1, w->takeover_s / 5); }
