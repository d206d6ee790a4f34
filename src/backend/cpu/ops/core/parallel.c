#include "backend/cpu/ops/core/parallel.h"

typedef struct {
    an_parallel_fn work;
    void *context;
    an_watch *watch;
    size_t count, parts, part_cost;
} division;

static void run_part(void *context, size_t part, int thread) {
    const division *d = context;
    size_t each = d->count / d->parts, rest = d->count % d->parts;
    an_pace pace = {d->watch, thread};
    d->work(d->context, part * each + an_min(part, rest), (part + 1) * each + an_min(part + 1, rest), pace);
    (void)an_stops_after(pace, d->part_cost);
}

void an_parallel_for(an_pool *pool, size_t count, size_t cost, an_parallel_fn work, void *context) {
    /* A part below LEAST_PART elements would be done before another thread had fetched it. */
    enum { LEAST_PART = 8192, PARTS_A_THREAD = 8 };
    cost = an_min(an_max(cost, 1), AN_WATCH_INTERVAL);
    size_t threads = (size_t)an_pool_size(pool), worth = count / an_ceil_div(LEAST_PART, cost);
    size_t parts = threads == 1 ? 1 : an_min(worth, threads * PARTS_A_THREAD);
    if (parts > threads) parts -= parts % threads;
    size_t short_parts = an_ceil_div(count * cost, AN_WATCH_INTERVAL);
    if (short_parts > an_max(parts, 1)) parts = an_min(an_round_up(short_parts, threads), count);
    an_pace pace = {an_pool_watch(pool), 0};
    if (parts > 1)
        an_pool_run(pool, parts, run_part, &(division){work, context, pace.watch, count, parts, count * cost / parts});
    else if (count && !an_stops_after(pace, count * cost))
        work(context, 0, count, pace);
}
