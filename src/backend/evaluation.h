/* evaluation.h: what passes between a caller and a backend that evaluates a function on tensors. One thread at a time
 * may use a runnable. */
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
} an_runnable_options;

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
    /* May be NULL. It is called with the outputs filled and before the state changes, so if it fails the state is as
     * it was. */
    an_code (*deliver)(void *user, an_error *error);
    void *user;
    an_state **state;        /* read, and on success replaced; with NULL the states begin as zeros and are forgotten */
    const char *traceparent; /* for another machine to go on with; may be NULL */
} an_evaluation;
