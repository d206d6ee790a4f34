/* runner.h: what the gate asks of a backend that runs any function, on tensors. One thread at a time may use a
 * runnable. */
#pragma once

#include "ir/ir.h"

/* Row-major elements of a type with fixed sizes, at any alignment. */
typedef struct {
    an_type type;
    const void *data;
} an_tensor;

/* A compiled function. It keeps no reference to the program or its files. */
typedef struct an_runnable an_runnable;
/* What its states hold for one user, so that several can share a runnable. NULL stands for zeros. */
typedef struct an_state an_state;

typedef struct {
    int32_t threads;        /* 0 means the machine's fast cores */
    uint64_t memory_limit;  /* for constants and tensors together; 0 means what the machine or cgroup has */
    bool verbatim;          /* no retry, and the backend's own words for a failure */
    const char *name;       /* the backend's, as the caller wrote it */
    struct an_watch *watch; /* for the compile alone, on the calling thread; may be NULL */
    bool *passed_limit;     /* set by the CPU if the limit, not the machine, denies it memory; may be NULL */
} an_runner_options;

typedef struct {
    const char *kernels; /* it lasts as long as the runnable */
    int32_t threads;
    uint64_t bytes;   /* held now */
    const char *note; /* something that the caller should be warned of, or NULL */
} an_runnable_info;

typedef struct {
    /* One for each input of the function, in order; those of states are not read. The caller has checked them against
     * the declared types and the flexible shapes. */
    const an_tensor *inputs;
    /* Filled, one for each output. The data is the backend's, and lasts until its next call. */
    an_tensor *outputs;
    /* Polled on the calling thread, by the CPU within operations too; may be NULL. True gives ANNEAL_CANCELLED. */
    bool (*interrupted)(void *user);
    /* Called last, with the outputs filled and before the state changes, so that its failure changes none; may be NULL.
     */
    an_code (*deliver)(void *user, an_error *error);
    void *user;
    an_state **state;        /* read, and on success replaced; with NULL the states begin as zeros and are forgotten */
    const char *traceparent; /* for another machine to go on with; may be NULL */
} an_evaluation;

typedef struct {
    /* `op` belongs to a verified function. NULL for a backend that hands the function to another machine's gate, and so
     * wants it with no pass applied. */
    bool (*supports)(const an_op *op, an_error *why_not);
    an_code (*compile)(const an_func *func, const an_runner_options *options, an_runnable **out, an_error *error);
    /* If it fails or is interrupted, the state is as it was. */
    an_code (*evaluate)(an_runnable *runnable, const an_evaluation *evaluation, an_error *error);
    /* Every state must be freed before its runnable. NULL if the backend takes no function that has one. */
    void (*free_state)(an_runnable *runnable, an_state *state);
    void (*trim)(an_runnable *runnable); /* frees the memory kept for the next evaluation; may be NULL */
    an_runnable_info (*describe)(const an_runnable *runnable);
    void (*destroy)(an_runnable *runnable); /* accepts NULL */
} an_runner;
