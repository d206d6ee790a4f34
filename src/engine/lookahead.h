/* lookahead.h: what a sequence needs before a step that gives it logits: its draft, and the tokens that its constraint
 * allows after each of those.
 *
 * That nearly always takes microseconds, and the driving thread does it. But a schema can make it take seconds. Then
 * the sequence sits out the steps while a reader does the work, so that no other request waits. */
#pragma once

#include <stdatomic.h>

#include "engine/draft.h"
#include "text/constraint/constraint.h"

struct an_sequence;

/* Start from {0}. */
typedef struct {
    atomic_int stage;
    bool costly;        /* the last one took long */
    size_t cheap, room; /* as they were last asked for */
    int32_t draft[AN_MAX_DRAFT];
    size_t count;
    an_error error;
} an_lookahead;

/* ---- For the driving thread ---- */

/* Makes a draft of up to `room` tokens, of which `cheap` cost little. False if the sequence cannot be in this step,
 * because it has failed or the work is left to a reader. */
bool an_lookahead_take(struct an_sequence *sequence, size_t cheap, size_t room);
bool an_lookahead_is_deferred(const an_lookahead *ahead);
/* Takes back the work that was left. False if a reader is doing it now. */
bool an_lookahead_recall(an_lookahead *ahead);

/* ---- For readers ---- */

/* Whether the work was waiting, and is now this thread's to do with an_lookahead_work. */
bool an_lookahead_volunteer(an_lookahead *ahead);
/* If it is interrupted, it waits again. */
void an_lookahead_work(struct an_sequence *sequence, an_interrupt interrupt);
