/* backend.h: the one table through which anything computes.
 *
 * A backend runs steps of a language model (ir/language.h), evaluations of any function (backend/evaluation.h), or
 * both. One thread at a time may use an an_exec and its pages. */
#pragma once

#include "backend/evaluation.h"
#include "backend/state.h"

/* A compiled function. It keeps no reference to the program or its files. */
typedef struct an_exec an_exec;

typedef struct {
    anneal_weights weights;
    int32_t threads;             /* 0 means the machine's fast cores */
    int32_t max_tokens;          /* the largest T */
    int32_t max_rows;            /* the largest R */
    int32_t max_context;         /* positions stay below this */
    uint64_t memory_limit;       /* compiling is refused if it would hold more; 0 means no limit */
    anneal_progress_fn progress; /* may be NULL */
    void *progress_user;
} an_compile_options;

typedef struct {
    const char *kernels; /* a static string */
    int32_t threads;
    int32_t vocabulary; /* V */
    an_state_layout state;
    int32_t free_tokens;   /* a step of up to this many tokens costs little more than a step of one */
    uint64_t weight_bytes; /* the constants as held */
    uint64_t bytes;        /* all that it holds, without pages */
    uint64_t step_bytes;   /* weights read by a one-token greedy step */
    uint64_t token_ops;    /* arithmetic for one prompt token */
    uint64_t position_ops; /* and for each position that it attends to */
    /* For the Neural Engine, and otherwise zeros */
    int32_t programs;
    uint64_t calls; /* so far */
    char placement[256];
} an_exec_info;

/* The logits after one token. With `keep` set, the backend may leave out ids that provably do not matter; those that it
 * gives have the same bits either way. */
typedef struct {
    /* Asked */
    int32_t row;         /* an index into the step's tokens */
    int32_t limit;       /* only ids below this exist; at most V */
    int32_t keep;        /* 0 for all. Otherwise: the `keep` largest outside `also`, and any that tie with them */
    const int32_t *also; /* distinct ids below `limit` that must be given too: those the caller will adjust */
    size_t also_count;
    const uint32_t
        *allowed; /* a set of ids, or NULL. Those outside it may be left out, and do not count towards `keep` */
    /* Answered; the caller may overwrite the values, which last until the next step */
    size_t count;
    const int32_t *ids; /* ascending; NULL means 0 to count - 1 */
    float *values;
} an_logits;

/* An output other than the logits. It has a row for each of the step's `logits`, whose `limit` is 0 if the function has
 * none. */
typedef struct {
    const char *name; /* asked */
    /* Answered; they last until the next step */
    const float *values;
    size_t width, stride; /* in floats */
} an_step_output;

typedef struct {
    const int32_t *tokens; /* those of every span, in order */
    const an_span *spans;
    size_t span_count;
    an_logits *logits;
    size_t logits_count; /* may be 0 */
    /* Polled on the calling thread, by the CPU within operations too; may be NULL. True ends the step with
     * ANNEAL_CANCELLED. */
    bool (*interrupted)(void *user);
    void *user;
    an_step_output *outputs;
    size_t output_count; /* may be 0 */
} an_step;

typedef enum {
    AN_IN_STEP,       /* of a language model */
    AN_IN_EVALUATION, /* of any function */
} an_op_use;

typedef struct {
    const char *name;
    const char *device; /* backends that have the same one take turns on it */
    /* It hands a program to another machine's gate, so it wants no pass applied, and is not asked what it supports
     * there. */
    bool forwards;
    /* True only if the backend will run it. `op` belongs to a verified function, and `why_not` may be NULL. */
    bool (*supports)(const an_op *op, an_op_use use, an_error *why_not);

    /* ---- Steps. All are NULL if it supports no operation there. ---- */

    /* What `describe` would say after `compile`, found without reading the weights or touching a device. Its `bytes`
     * may be a little more than will be held. */
    an_code (*measure)(const an_func *func, const an_compile_options *options, an_exec_info *out, an_error *error);
    an_code (*compile)(const an_func *func, const an_compile_options *options, an_exec **out, an_error *error);
    void (*destroy)(an_exec *exec); /* accepts NULL; free the pages first */
    an_exec_info (*describe)(const an_exec *exec);

    /* The logits may be infinite or NaN if the model overflows: the caller checks. */
    an_code (*step)(an_exec *exec, const an_step *step, an_error *error);
    /* Keeps the first `accepted` of the tentative tokens of the last step's span number `span`. It is called before the
     * next step, for each span that had any and whose recurrent page is still wanted. NULL if the backend takes no
     * recurrent state. */
    void (*commit)(an_exec *exec, size_t span, int32_t accepted);
    /* For a kind that the function declares. These may be called between a step and its commits, but never copy a page
     * that awaits one. A new page may hold anything. */
    an_code (*page_new)(an_exec *exec, an_state_kind kind, an_page **out, an_error *error);
    /* Copies the first `count` positions, or the whole of a recurrent page. */
    void (*page_copy)(an_exec *exec, an_state_kind kind, an_page *to, const an_page *from, int32_t count);
    void (*page_free)(an_exec *exec, an_state_kind kind, an_page *page);

    /* ---- Evaluations ---- */

    an_code (*compile_program)(const an_func *func, const an_runnable_options *options, an_runnable **out,
                               an_error *error);
    /* If it fails or is interrupted, the state is as it was. */
    an_code (*evaluate)(an_runnable *runnable, const an_evaluation *evaluation, an_error *error);
    /* Every state must be freed before its runnable. NULL if the backend takes no function that has one. */
    void (*free_state)(an_runnable *runnable, an_state *state);
    void (*trim)(an_runnable *runnable); /* frees the memory kept for the next evaluation; may be NULL */
    an_runnable_info (*describe_program)(const an_runnable *runnable);
    void (*destroy_program)(an_runnable *runnable); /* accepts NULL */
} an_backend;

static inline bool an_is_ane(const char *name) { return an_is_among(name, "ane ane-prefill"); }
