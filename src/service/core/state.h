/* state.h: the inside of the service. Nothing outside this folder includes it, so nothing there can reach a backend. */
#pragma once

#include "api/program.h"
#include "hub/digest.h"
#include "service/core/table.h"
#include "service/models/inside.h"
#include "service/programs/kernels.h"

/* ---- admission.c ---- */

/* A place in a lane. Work in one lane runs in order of arrival, one at a time, since each piece uses every core. */
typedef struct an_ticket {
    an_call *call;
    struct an_ticket **lane, *next;
    bool counted, running;
    pthread_cond_t wake;
} an_ticket;

typedef struct {
    const an_runner *runner;
    an_ticket *evaluating, *compiling, *compiling_long;
} an_lanes;

an_lanes *an_lanes_of(an_service *service, const an_runner *runner);
/* Takes a slot for an evaluation, and a place. Each success needs an an_leave. */
an_code an_admit(an_call *call, an_ticket **lane, an_ticket *ticket);
/* The same with no slot, for work that is no evaluation. */
void an_line_up(an_call *call, an_ticket **lane, an_ticket *ticket);
an_code an_await_turn(an_ticket *ticket);
void an_leave(an_ticket *ticket);
an_code an_check_choice_count(an_call *call, size_t count);
/* Slots with no place, for work that needs no turn: all of them or none. */
an_code an_take_slots(an_call *call, size_t count);
void an_return_slots(an_service *service, size_t count, size_t executing);

/* ---- leases.c ---- */

/* One compile, for all the kernels of an equal program. */
typedef struct {
    anneal_program *program;
    an_sha256 key; /* "" once it is not to be shared */
    size_t users;
    uint64_t bytes;                  /* counted against the limit */
    uint64_t at_rest, working_bytes; /* what the backend held after compiling, and what it holds beyond that */
    an_ticket *lane;                 /* for a remote program, which takes none of this machine's cores */
} an_shared;

struct an_kernel {
    an_service *service;
    size_t holders;
    an_shared *shared;
    an_state *state;
    uint64_t state_bytes;
    an_items outputs; /* what the caller is told, with no bytes */
    bool described;   /* by the caller */
    an_kernel_stats stats;
    char name[AN_LONGEST_NAME + 1];
    an_catalog catalog;
    an_random_name source; /* in a fleet: where Redis has its program */
    bool owns_source;      /* which then goes with this lease */
};

/* A source, read only if it must be compiled. Start from {.source}. */
typedef struct {
    const an_source *source;
    an_compilation compilation;
    anneal_weight_file *files;
} an_parsed;

/* For work that an_admit_compile runs. The bounds hold for all that the work then does with the program. */
an_code an_parse(an_call *call, an_parsed *parsed, an_bounds bounds);
/* Leaves it as if it had not been read. */
void an_parsed_free(an_parsed *parsed);
/* A kernel may pass the limits by the one that it is about to replace, which may be NULL. */
an_code an_lease(an_call *call, const an_source *source, const an_kernel *replaced, an_kernel **out);
/* A kernel of the compilation's function as it now stands, which nothing shares. */
an_code an_lease_alone(an_call *call, an_parsed *parsed, const char *backend, an_kernel **out);
/* With the lock held. */
static inline an_kernel *an_hold(an_kernel *kernel) {
    if (kernel) kernel->holders++;
    return kernel;
}
/* Counts an evaluation's outcome, and its working memory. */
void an_account(an_kernel *kernel, an_code code, double seconds);

/* ---- descriptors.c ---- */

an_code an_describe_outputs(an_call *call, const an_source *source, an_kernel *kernel);
/* Turns an output's type into the one that it is described as, if that is fixed. */
an_code an_read_as(an_call *call, const an_item *described, an_type *type);

/* ---- evaluate.c ---- */

/* The tensors may have no bytes, and sizes that are not known. */
an_code an_check_kernel_inputs(an_call *call, const an_kernel *kernel, const an_item *inputs, size_t count);
/* 0 if a size is not. */
static inline uint64_t an_known_bytes(const an_type *type) { return an_type_is_fixed(type) ? an_type_bytes(type) : 0; }
/* Makes sure of room for so many more bytes of outputs than the call holds. */
an_code an_reserve_outputs(an_call *call, uint64_t bytes);
/* Counts outputs against the call's limit. */
an_code an_hold_bytes(an_call *call, uint64_t bytes);
void an_note_evaluation(an_call *call, const an_kernel *kernel, double seconds);
/* The two halves of an_evaluate. The second must follow a success of the first, and gives the slot back. */
an_code an_accept(an_call *call, an_kernel *kernel, const an_item *inputs, size_t count, an_ticket *ticket);
an_code an_execute(an_ticket *ticket, an_kernel *kernel, const an_item *inputs, size_t count, an_items *outputs);

/* ---- service.c ---- */

/* An event for each backend that was passed over. */
void an_note_fallbacks(const an_call *call, const char *backend, const anneal_fallback *fallbacks, size_t count);
/* With NULL for `joinable`, it is detached. */
bool an_start_thread(pthread_t *joinable, void *(*run)(void *), void *context);

/* ---- submissions.c ---- */

an_code an_no_submission(an_call *call, const char *id);

/* ---- The rest: with the lock held, each frees what has expired by that time ---- */

void an_prune_submissions(an_service *service, double now);
void an_prune_store(an_service *service, double now);

struct an_service {
    an_service_settings settings;
    an_registry registry;
    atomic_bool stopping;
    struct an_redis *fleet, *remote_store; /* either may be NULL */
    an_chat_state chat;

    pthread_mutex_t lock; /* for all that follows; never held while a backend works */
    pthread_cond_t ended; /* a submission has */
    an_usage usage;
    an_lanes lanes[AN_MAX_BACKENDS];
    an_table shared, catalogs[2], submissions, store;
    struct an_submission *oldest_finished, *newest_finished;
    size_t finished;
    uint64_t waiting_bytes, finished_bytes; /* of submissions' inputs, and of their outputs */
    double next_expiry;                     /* in the store */
};
