/* kernels.h: compiled programs that callers hold on lease, under an id or a model's name, and their evaluation. */
#pragma once

#include "service/core/call.h"
#include "service/tensors/tensors.h"

/* What a caller wants an output to be called and read as. Each part that is absent is the program's. */
typedef struct {
    const char *name;
    an_type type;
    bool has_dtype, has_shape;
    int64_t byte_length; /* or -1 */
} an_descriptor;

typedef struct {
    const char *text;
    size_t length;
    an_items weights;               /* files, by name */
    const char *backend, *function; /* either may be NULL */
    an_descriptor *descriptors;     /* or NULL */
    size_t descriptor_count;
    bool verbatim; /* as anneal_program_options has it */
} an_source;

/* A program with a state of its own. It lives until the last who got it has released it. */
typedef struct an_kernel an_kernel;
/* Accepts NULL. */
void an_kernel_release(an_kernel *kernel);

typedef struct {
    uint64_t counts[2], nanoseconds[2]; /* of evaluations that succeeded, and that failed */
    int64_t last_ms;                    /* since 1970, or 0 */
} an_kernel_stats;

/* It lasts while the kernel is held. */
typedef struct {
    const char *name; /* its id, or its model's name */
    const anneal_program_info *info;
    const an_items *outputs; /* with the caller's descriptors applied */
    uint64_t bytes;
} an_kernel_view;

an_kernel_view an_kernel_describe(const an_kernel *kernel);
an_kernel_stats an_kernel_statistics(an_kernel *kernel);

/* ---- catalog.c ---- */

typedef enum { AN_KERNELS, AN_MODELS } an_catalog;

/* Release `*out` of these two even after a failure. */
an_code an_create_kernel(an_call *call, const an_source *source, an_kernel **out);
/* A model of that name stays until the new one is ready, and its running evaluations finish. */
an_code an_register_model(an_call *call, const char *name, const an_source *source, bool *replaced, an_kernel **out);
an_code an_find_kernel(an_call *call, an_catalog catalog, const char *name, an_kernel **out);
an_code an_remove_kernel(an_call *call, an_catalog catalog, const char *name);
/* Calls `visit` on each, oldest first, with no lock held. */
an_code an_each_kernel(an_call *call, an_catalog catalog, void (*visit)(an_kernel *kernel, void *user), void *user);

/* ---- evaluate.c ---- */

/* Checks the inputs, takes a slot, waits its turn, and fills the empty `outputs`. A failure leaves the state as it was.
 */
an_code an_evaluate(an_call *call, an_kernel *kernel, const an_item *inputs, size_t count, an_items *outputs);
/* Frees outputs, so that they no longer count against the call's limit. */
void an_discard(an_call *call, an_items *outputs);
/* Zeroes the state, after the evaluations that are already waiting. */
an_code an_reset(an_call *call, an_kernel *kernel);

enum { AN_LARGEST_BATCH = 4096 };
/* Gets one item's outputs, or NULL with its failure in the call. */
typedef void an_item_fn(const an_items *outputs, void *user);
/* Evaluates the items one after another, each admitted alone. It fails as a whole only if none could begin. */
an_code an_evaluate_batch(an_call *call, an_kernel *kernel, const an_items *inputs, size_t inputs_per_item,
                          an_item_fn *on_item, void *user);
