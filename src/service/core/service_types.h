/* service_types.h: what the operator sets for a service, and the figures that it keeps. */
#pragma once

#include "telemetry/telemetry.h"

typedef struct an_service an_service;

/* The stack of a thread that calls the service. The default on macOS is too small for the parsers. */
enum { AN_STACK_BYTES = 4 << 20 };

typedef struct {
    const char *name, *folder;
} an_named_model;

typedef struct {
    const char *backend; /* the list for a request that names none */
    int32_t threads;     /* 0 means the fast cores */
    int32_t max_pending; /* evaluations and generations, queued or executing */
    int32_t max_kernels; /* leases of every kind */
    uint64_t kernel_memory;
    uint64_t max_output; /* bytes: of one call's outputs, of all submissions' inputs, and of all their outputs */
    int32_t keep_submissions;
    int32_t submission_ttl; /* seconds */
    uint64_t store_memory;
    int32_t store_ttl;

    const an_named_model *models; /* language models; the first is the default */
    size_t model_count;
    const char *model_dir, *settings_file; /* either may be NULL */
    anneal_load_options load;              /* its memory_limit is for all models together */
    int32_t model_ttl;                     /* seconds that an idle one stays; 0 for ever */

    bool offers_only_backend; /* a request may name no backend outside `backend`, unless that is "auto" */
    const char *remotes;      /* the remote backends that a request may name, besides those in `backend`; or NULL */
    const char *redis;        /* the address of the fleet whose front this is, or NULL */
    const char *tensor_store; /* of the store's remote tier; NULL means the fleet's, if there is one */
    an_telemetry *telemetry;  /* may be NULL */
} an_service_settings;

typedef struct {
    bool draining;
    size_t calls; /* under way, submissions included */
    size_t pending, executing;
    uint64_t admitted, turned_away; /* since the start */
    size_t kernels, models, leases;
    size_t programs;   /* compiled and alive; equal kernels share one */
    uint64_t compiles; /* since the start */
    uint64_t kernel_bytes, working_bytes;
    size_t submissions, tensors;
    uint64_t store_bytes;
    uint64_t loads, prompt_tokens, completion_tokens; /* of language models, since the start */
    bool is_front;                                    /* an_status_read sets these two */
    size_t workers;
} an_usage;
