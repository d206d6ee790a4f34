/* lookahead.h: what a sequence needs before a step that gives it logits: its draft, and the tokens that its constraint
 * allows after each of those.
 *
 * That nearly always takes microseconds, and the driving thread does it. But a schema can make it take seconds. Then
 * the sequence sits out the steps while a reader does the work, so that no other request waits. */
#pragma once

#include <stdatomic.h>

#include "engine/draft/drafter.h"
#include "text/constraint/constraint.h"

/* Set the first three fields and zero the rest. */
typedef struct an_lookahead {
    /* Reads `cheap` and `room`, and sets `draft` and `count`, or `error`. Interrupted, it gives ANNEAL_CANCELLED. */
    an_code (*work)(void *user, struct an_lookahead *ahead, an_watch *watch);
    void *user;
    bool may_be_slow; /* if not, the work is never timed */
    atomic_int stage;
    bool was_slow;
    size_t cheap, room; /* as they were last asked for */
    int32_t draft[AN_MAX_DRAFT];
    size_t count;
    an_error error;
} an_lookahead;

/* ---- For the driving thread ---- */

/* Makes a draft of up to `room` tokens, of which `cheap` cost little. False if the sequence cannot be in this step,
 * because the work is left to a reader or has failed. Only a failure sets `error`. */
bool an_lookahead_take(an_lookahead *ahead, size_t cheap, size_t room, an_error *error);
bool an_lookahead_is_deferred(const an_lookahead *ahead);
/* Takes back the work that was left. False if a reader is doing it now. */
bool an_lookahead_recall(an_lookahead *ahead);

/* ---- For readers ---- */

/* Whether the work was waiting, and is now this thread's to do with an_lookahead_work. */
bool an_lookahead_volunteer(an_lookahead *ahead);
/* If it is interrupted, it waits again. */
void an_lookahead_work(an_lookahead *ahead, an_watch *watch);
