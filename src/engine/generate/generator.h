/* generator.h: the task of generating a reply. It drafts, chooses each token, and knows when the reply has ended. */
#pragma once

#include "engine/generate/pieces.h"
#include "engine/generate/sampler.h"
#include "engine/sequence.h"
#include "model/folder.h"
#include "text/constraint/constraint.h"

/* A request that has been checked and encoded. */
typedef struct {
    const an_folder *folder;
    const int32_t *prompt;
    size_t prompt_count;
    size_t budget; /* the most tokens to make */
    size_t room;   /* those to set memory aside for */
    bool ignore_eos, no_draft;
    an_sampler_settings sampling;
    const anneal_logit_bias *biases;
    size_t bias_count;
    an_reply_options reply;
    const an_grammar *grammar; /* NULL for no constraint */
    const an_token_tree *tree;
    size_t most_thinking;
    const char *salt; /* at most AN_LONGEST_SALT bytes */
    an_cancel_watch watch;
} an_generator_options;

/* It belongs to the driving thread until its sequence retires, with two exceptions. A reader that works on the
 * lookahead has the constraint and the sampler, and any reader may follow the pieces that are published. */
typedef struct {
    an_sequence sequence; /* its outputs are the pieces */
    const an_folder *folder;
    bool ignore_eos, no_draft;
    an_sampler sampler;
    an_drafter drafter;
    an_constraint *constraint; /* or NULL */
    an_reply *reply;
    an_pieces pieces;
    size_t made, drafted, accepted; /* tokens */
    double opened_at, first_at, last_at;
    anneal_finish finish;
} an_generator;

/* Copies what it needs of the options, except the folder, the grammar, the stops, the tree and the watched counter. */
an_code an_generator_new(const an_generator_options *options, an_generator **out, an_error *error);
void an_generator_free(an_generator *generator);
/* What it holds before its first step, as far as the request decides that. */
size_t an_generator_bytes(const an_generator *generator);
