/* member.h: the inside of a fleet's worker. */
#pragma once

#include "service/fleet/fleet.h"
#include "service/fleet/front.h"
#include "service/fleet/prefixes.h"

/* A job that this worker has started. */
typedef struct an_task {
    struct an_task *next;
    an_member *member;
    an_call call;
    an_random_name id;
    long long turn;
    uint64_t beaten;  /* the last round of heartbeats */
    atomic_bool lost; /* it was cancelled, or another worker has it now */
    an_buffer input, output;
    uint64_t output_bytes; /* of tensors */
    an_pipe pipe;          /* of a chat, whose output then goes through it */
} an_task;

/* A thread that reads some queues, for so many jobs at once. */
typedef struct {
    an_member *member;
    size_t capacity;
    size_t threads; /* its own, and one for each job */
    size_t queue_count;
    an_buffer names;    /* the queues', as JSON */
    const char **words; /* the command that reads them */
    an_arena arena;
} an_taker;

struct an_member {
    an_service *service;
    an_member_settings settings;
    an_redis *redis;
    an_random_name id;
    int life_ms;
    json_t *about; /* the part of its announcement that never changes */
    an_buffer queues;
    an_taker takers[AN_MAX_BACKENDS + 2];
    size_t taker_count;
    pthread_t keeper;
    bool keeping;
    atomic_bool draining, leaving;
    an_claims claims;

    pthread_mutex_t lock; /* for what follows, and the takers' `threads` */
    pthread_cond_t changed;
    size_t threads; /* that may yet start a job, or are running one */
    an_task *tasks;
    an_table kept;
};

static inline double an_round_s(const an_member *m) { return fmin(1, m->settings.takeover_s / 5); }

/* ---- taker.c ---- */

/* Takes over `queues`, an array of names. Free the taker even after a failure. */
bool an_taker_prepare(an_taker *taker, an_member *member, json_t *queues, size_t capacity);
/* It ends once the member is draining. */
bool an_taker_start(an_taker *taker);
void an_taker_free(an_taker *taker);

/* ---- tasks.c ---- */

/* Starts the job of a queue's entry if it is still to be done, does it, and records its result. */
void an_do_entry(an_member *member, const char *queue, const char *entry, const char *id);

/* ---- work.c ---- */

/* Fills in the task's output. */
an_code an_do_work(an_task *task, an_packet *order);

/* ---- kept.c: the kernels that it has compiled ---- */

/* A kernel of that source, compiled if need be. */
an_code an_kept_kernel(an_task *task, const char *source, const char *backends, an_kernel **out);
void an_stop_keeping(an_member *member, const an_kernel *kernel);
/* Frees those whose source has left Redis, or with `all` every one. */
void an_prune_kept(an_member *member, bool all);
