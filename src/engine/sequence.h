/* sequence.h: one request on its way through the engine: its tokens, how the next is chosen, and the reply so far. */
#pragma once

#include <stdatomic.h>

#include "engine/budget.h"
#include "engine/cache.h"
#include "engine/lookahead.h"
#include "engine/sampler.h"
#include "text/chat/reply.h"
#include "text/constraint/constraint.h"

/* Work that is cancelled once a counter has moved on from the value it had when the work began. */
typedef struct {
    const atomic_uint *counter;
    unsigned began;
} an_cancel_watch;

static inline bool an_cancel_fired(an_cancel_watch watch) { return atomic_load(watch.counter) != watch.began; }

/* A request that has been checked and encoded. */
typedef struct {
    const an_folder *folder;
    const int32_t *prompt;
    size_t prompt_count;
    size_t budget; /* the most tokens to make */
    size_t room;   /* those to set memory aside for */
    bool ignore_eos, no_draft;
    an_sampling sampling;
    const anneal_logit_bias *biases;
    size_t bias_count;
    an_reply_options reply;
    const an_grammar *grammar; /* NULL for no constraint */
    const an_token_tree *tree;
    size_t most_thinking;
    const char *salt; /* at most AN_LONGEST_SALT bytes */
    an_cancel_watch watch;
} an_job;

/* A piece never moves or changes, so it is read with no lock while later ones are added. */
typedef struct an_piece {
    anneal_piece piece;
    bool thought; /* its token is part of the think block */
    struct an_piece *next;
} an_piece;

typedef struct an_sequence {
    /* Fixed */
    const an_folder *folder;
    size_t prompt_count, budget, room;
    bool ignore_eos, no_draft;
    an_cancel_watch watch;
    double opened_at;

    atomic_bool cancelled;

    /* Under the engine's lock */
    pthread_t reader; /* the thread that last waited for it */
    size_t published; /* pieces that may be read */
    bool retired;     /* the engine has let go, and all that follows belongs to the reader */

    /* The driving thread's */
    struct an_sequence *next;
    an_tokens tokens; /* the prompt, then the answer */
    an_claim claim;
    an_path path;
    an_lookahead ahead; /* while a reader works on it, that thread also has the constraint and the sampler */
    an_sampler sampler;
    an_drafter drafter;
    an_constraint *constraint; /* or NULL */
    an_reply *reply;
    size_t text_given, reasoning_given; /* bytes of the reply that are in pieces */
    size_t calls_named, calls_ended, arguments_given;
    an_arena arena;
    an_piece *first, *last;
    size_t piece_count;
    size_t cached, made, drafted, accepted;
    size_t backend;        /* the choice that it ended on */
    uint64_t device_calls; /* made by the steps that it was in */
    double first_at, last_at;
    bool ended;
    anneal_finish finish;
    an_error error; /* its code is ANNEAL_OK unless the request failed */
} an_sequence;

/* Copies what it needs of the job, except the folder, the grammar, the stops, the tree and the watched counter. */
an_code an_sequence_new(const an_job *job, an_sequence **out, an_error *error);
void an_sequence_free(an_sequence *sequence);
bool an_sequence_is_cancelled(const an_sequence *sequence);

/* What it holds before its first step, as far as the request decides that. */
size_t an_sequence_bytes(const an_sequence *sequence);
bool an_sequence_ends_at(const an_sequence *sequence, int32_t token);

/* The logits that it needs at a row of the step, which follows `drafted` tokens of the last draft. */
an_logits an_sequence_ask(const an_sequence *sequence, int32_t row, size_t drafted);
/* Chooses a token from logits[0], and one from each later row for as long as the draft agrees. */
an_code an_sequence_advance(an_sequence *sequence, const an_logits *logits, const int32_t *draft, size_t draft_count,
                            an_candidate *scratch);
/* Ends the reply and releases any text that was held back. */
an_code an_sequence_end(an_sequence *sequence, anneal_finish finish);
