/* program_types.h: the types of the service's calls for MIL programs. */
#pragma once

#include "service/core/call.h"
#include "service/tensors/tensors.h"

/* What a caller wants an output to be called and read as. Each part that is absent is the program's. */
typedef struct {
    const char *name;
    an_type type;
    bool has_dtype, has_shape;
    int64_t byte_length; /* or -1 */
} an_output_descriptor;

/* A program as a caller sends it. */
typedef struct {
    const char *text;
    size_t length;
    an_items weights;                  /* files, by name */
    const char *backend, *function;    /* either may be NULL */
    an_output_descriptor *descriptors; /* or NULL */
    size_t descriptor_count;
    bool verbatim; /* as anneal_program_options has it */
} an_program_source;

/* A counted reference to a compiled program, with a state of its own. The compute API calls it a kernel. */
typedef struct an_lease an_lease;
typedef void an_lease_visit_fn(an_lease *lease, void *user);

typedef struct {
    uint64_t counts[2], nanoseconds[2]; /* of evaluations that succeeded, and that failed */
    int64_t last_ms;                    /* since 1970, or 0 */
} an_lease_stats;

/* Where a lease can be found again: by an id that the service made, or by a name that its owner gave. */
typedef enum { AN_CATALOG_KERNELS, AN_CATALOG_MODELS } an_catalog;
enum { AN_CATALOG_COUNT = AN_CATALOG_MODELS + 1 };

typedef enum {
    AN_SUBMISSION_QUEUED,
    AN_SUBMISSION_EXECUTING,
    AN_SUBMISSION_COMPLETED,
    AN_SUBMISSION_FAILED,
    AN_SUBMISSION_CANCELLED,
} an_submission_stage;

/* A submission as it was at one moment. Start from {0}, and free `outputs`. */
typedef struct {
    char id[33];
    an_submission_stage stage;
    char backend[128];
    an_items outputs;   /* if completed */
    an_failure failure; /* if failed */
} an_submission_view;
