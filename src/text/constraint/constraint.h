/* constraint.h: holds one reply to a grammar, by saying which tokens may come next. */
#pragma once

#include "base/watch.h"
#include "text/constraint/grammar.h"
#include "text/constraint/token_tree.h"

typedef struct an_constraint an_constraint;

/* What it points to must outlive the constraint. */
typedef struct {
    const an_tokenizer *tokenizer;
    const an_token_tree *tree;
    const int32_t *end_tokens;
    size_t end_token_count;
    size_t most_thinking; /* tokens, after which the block must close; 0 for no bound */
} an_constraint_options;

/* The grammar must outlive it too. */
an_code an_constraint_new(const an_grammar *grammar, const an_constraint_options *options, an_constraint **out,
                          an_error *error);
void an_constraint_free(an_constraint *constraint);

/* Trying a grammar's choices can take long, so the calls that do take a watch, which may be NULL. If it stops, the
 * call ends with ANNEAL_CANCELLED and leaves the constraint where it stood. */

/* Works out what may come next, and after each token of a draft. `*count` is cut to the part that may come at all. */
an_code an_constraint_prepare(an_constraint *constraint, const int32_t *draft, size_t *count, an_watch *watch,
                              an_error *error);
/* The set that was prepared for after `drafted` tokens. It lasts until the next preparation. */
const uint32_t *an_constraint_allowed(const an_constraint *constraint, size_t drafted);
/* Takes a token that was allowed, and is not an end token. */
an_code an_constraint_accept(an_constraint *constraint, int32_t token, an_error *error);
/* Whether nothing more may follow. */
bool an_constraint_has_ended(const an_constraint *constraint);
/* A draft of up to `room` tokens, for the text ahead that leaves no choice but of white space. */
an_code an_constraint_forced(an_constraint *constraint, size_t room, int32_t *out, size_t *count, an_watch *watch,
                             an_error *error);
