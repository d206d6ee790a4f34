#include "engine/draft/lookahead.h"

#include "base/clock.h"

enum { IDLE, WAITING, WORKING, READY };

/* What one sequence may take of a step that others share. */
static const double ALLOWANCE_SECONDS = 0.0005;

static bool is_past(void *deadline) { return an_now() > *(const double *)deadline; }

/* False if the work needs more than its allowance, or did the last time. */
static bool work_within_allowance(an_lookahead *ahead) {
    if (ahead->was_slow) return false;
    double deadline = ahead->may_be_slow ? an_now() + ALLOWANCE_SECONDS : INFINITY;
    return ahead->work(ahead->user, ahead, &(an_watch){.interrupted = is_past, .user = &deadline}) != ANNEAL_CANCELLED;
}

bool an_lookahead_take(an_lookahead *ahead, size_t cheap, size_t room, an_error *error) {
    int stage = atomic_load(&ahead->stage);
    if (stage == WAITING || stage == WORKING) return false;
    if (stage == IDLE) {
        ahead->cheap = cheap;
        ahead->room = room;
        if (!work_within_allowance(ahead)) {
            atomic_store(&ahead->stage, WAITING);
            return false;
        }
    }
    atomic_store(&ahead->stage, IDLE);
    ahead->count = an_min(ahead->count, room);
    if (ahead->error.code == ANNEAL_OK) return true;
    *error = ahead->error;
    return false;
}

bool an_lookahead_is_deferred(const an_lookahead *ahead) {
    int stage = atomic_load(&ahead->stage);
    return stage == WAITING || stage == WORKING;
}

bool an_lookahead_recall(an_lookahead *ahead) {
    int stage = WAITING;
    if (atomic_compare_exchange_strong(&ahead->stage, &stage, IDLE)) return true;
    return stage != WORKING;
}

bool an_lookahead_volunteer(an_lookahead *ahead) {
    int stage = WAITING;
    return atomic_compare_exchange_strong(&ahead->stage, &stage, WORKING);
}

void an_lookahead_work(an_lookahead *ahead, an_watch *watch) {
    double began = an_now();
    an_code code = ahead->work(ahead->user, ahead, watch);
    ahead->was_slow = an_now() - began > ALLOWANCE_SECONDS;
    atomic_store(&ahead->stage, code == ANNEAL_CANCELLED ? WAITING : READY);
}
