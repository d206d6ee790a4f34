/* sequence.h: one request on its way through the engine, as the scheduler sees it: its tokens, its state and its claim
 * on memory. What is done with its logits is the job of its task, such as generate/generator.h. */
#pragma once

#include <stdatomic.h>

#include "engine/budget.h"
#include "engine/draft/lookahead.h"
#include "engine/state/state.h"
#include "text/tokenizer/tokens.h"

/* Work that is cancelled once a counter has moved on from the value it had when the work began. */
typedef struct {
    const atomic_uint *counter;
    unsigned began;
} an_cancel_watch;

static inline bool an_cancel_fired(an_cancel_watch watch) { return atomic_load(watch.counter) != watch.began; }

typedef struct an_sequence an_sequence;

/* A task may use this much scratch memory for each id of the vocabulary. */
enum { AN_TASK_SCRATCH_BYTES = 16 };

/* A step's answer to a sequence: the logits after its last token, and after each token of its draft. */
typedef struct {
    const an_logits *logits;
    const int32_t *draft;
    size_t draft_count;
    void *scratch;
} an_task_input;

/* The driving thread calls these. A failure goes to the sequence's `error`. */
typedef struct {
    /* The logits that it needs at a row of the step, which follows `drafted` tokens of its draft. */
    an_logits (*ask)(const an_sequence *sequence, int32_t row, size_t drafted);
    /* Adds tokens to the sequence, or ends it. The first `*accepted` of those tokens are the draft's. */
    an_code (*advance)(an_sequence *sequence, const an_task_input *input, size_t *accepted);
    /* Ends it early. */
    void (*cancel)(an_sequence *sequence);
} an_task;

/* It is the first field of its task's own struct. */
struct an_sequence {
    /* Fixed */
    const an_task *task;
    size_t prompt_count;
    size_t budget; /* the most tokens to add */
    size_t room;   /* those to set memory aside for */
    /* Lengths at which a later prompt is likely to part from this one, or 0 */
    size_t opening_end, prompt_end;
    an_cancel_watch watch;

    atomic_bool cancelled;

    /* Under the engine's lock */
    pthread_t reader; /* the thread that last waited for it */
    size_t published; /* outputs that may be read */
    bool retired;     /* the engine has let go, and all that follows belongs to the reader */

    /* The driving thread's */
    an_sequence *next;
    an_tokens tokens; /* the prompt, then what the task has added */
    an_memory_claim claim;
    an_sequence_state state;
    an_lookahead ahead;
    size_t output_count;   /* that the task has made */
    size_t cached;         /* tokens of the prompt that the prefix cache gave */
    size_t backend;        /* the choice that it ended on */
    uint64_t device_calls; /* made by the steps that it was in */
    bool ended;
    an_error error; /* its code is ANNEAL_OK unless the request failed */
};

static inline bool an_sequence_is_cancelled(const an_sequence *sequence) {
    return atomic_load(&sequence->cancelled) || an_cancel_fired(sequence->watch);
}

/* The tokens that memory is set aside for. Only a request with no budget outgrows its first claim. */
static inline size_t an_sequence_claimed_tokens(const an_sequence *sequence) {
    return an_max(sequence->prompt_count + sequence->room, sequence->tokens.count);
}
