#include "engine/lookahead.h"

#include "base/clock.h"
#include "engine/sequence.h"

enum { IDLE, WAITING, WORKING, READY };

/* What one sequence may take of a step that others share. */
static const double ALLOWANCE_SECONDS = 0.0005;

static an_code look_ahead(an_sequence *sequence, an_interrupt interrupt) {
    an_lookahead *ahead = &sequence->ahead;
    an_constraint *constraint = sequence->constraint;
    size_t room = an_min(an_min(ahead->room, AN_MAX_DRAFT), sequence->budget - sequence->made - 1), proposed = 0;
    if (sequence->no_draft) room = 0;
    if (constraint) AN_TRY(an_constraint_forced(constraint, room, ahead->draft, &proposed, interrupt, &ahead->error));
    if (!proposed && room) proposed = an_drafter_propose(&sequence->drafter, ahead->cheap, room, ahead->draft);
    ahead->count = 0;
    while (ahead->count < proposed && !an_sequence_ends_at(sequence, ahead->draft[ahead->count])) ahead->count++;
    if (constraint) AN_TRY(an_constraint_prepare(constraint, ahead->draft, &ahead->count, interrupt, &ahead->error));
    return an_sampler_note(&sequence->sampler, ahead->draft, ahead->count, AN_IN_DRAFT, &ahead->error);
}

static bool is_past(void *deadline) { return an_now() > *(const double *)deadline; }

bool an_lookahead_take(an_sequence *sequence, size_t cheap, size_t room) {
    an_lookahead *ahead = &sequence->ahead;
    int stage = atomic_load(&ahead->stage);
    if (stage == WAITING || stage == WORKING) return false;
    if (stage == IDLE) {
        ahead->cheap = cheap;
        ahead->room = room;
        double deadline = sequence->constraint ? an_now() + ALLOWANCE_SECONDS : INFINITY;
        if (ahead->costly || look_ahead(sequence, (an_interrupt){is_past, &deadline}) == ANNEAL_CANCELLED) {
            atomic_store(&ahead->stage, WAITING);
            return false;
        }
    }
    atomic_store(&ahead->stage, IDLE);
    ahead->count = an_min(ahead->count, room);
    if (ahead->error.code == ANNEAL_OK) return true;
    sequence->error = ahead->error;
    return false;
}

bool an_lookahead_is_deferred(const an_lookahead *ahead) {
    int stage = atomic_load(&ahead->stage);
    return stage == WAITING || stage == WORKING;
}

bool an_lookahead_recall(an_lookahead *ahead) {
    int stage = WAITING;
    return atomic_compare_exchange_strong(&ahead->stage, &stage, IDLE) || stage != WORKING;
}

bool an_lookahead_volunteer(an_lookahead *ahead) {
    return atomic_compare_exchange_strong(&ahead->stage, &(int){WAITING}, WORKING);
}

void an_lookahead_work(an_sequence *sequence, an_interrupt interrupt) {
    double began = an_now();
    an_code code = look_ahead(sequence, interrupt);
    sequence->ahead.costly = an_now() - began > ALLOWANCE_SECONDS;
    atomic_store(&sequence->ahead.stage, code == ANNEAL_CANCELLED ? WAITING : READY);
}
