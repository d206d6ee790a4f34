#include "engine/engine.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "engine/scheduler/admission.h"
#include "engine/scheduler/batch.h"

/* An engine whose readers have asked for no token for this long is stalled, and another model may have its memory. */
static const double STALLED_SECONDS = 0.5;
enum { NAP_MS = 2 };

struct an_engine {
    pthread_mutex_t lock;
    pthread_cond_t driven;
    bool driving;                       /* the batch belongs to the thread that set this */
    an_sequence *arrivals, **newest;    /* waiting to join the batch, and the link at their end */
    an_sequence *deferred[AN_MAX_ROWS]; /* whose lookahead was left to a reader */
    size_t deferred_count;
    double stepped_at;                    /* when a reader last tried a step */
    uint64_t forgets_asked, forgets_done; /* counts of an_engine_forget */
    _Atomic(uint64_t) held_bytes;
    an_batch batch;
    an_budget own_budget;
    an_budget_tenant own_tenant;
};

/* ---- Driving ---- */

/* Every turn at driving takes in new sequences, retires those that are over, and empties the cache if that was asked
 * for. This is what it does besides. */
typedef enum {
    NOTHING_ELSE,
    SHRINK_CACHE, /* to this model's share of the memory */
    DROP_CLAIMS,  /* and so the running sequences' state too */
    STEP,
} drive_goal;

/* With the lock held. */
static void publish(an_engine *engine, an_sequence *done) {
    engine->deferred_count = 0;
    for (an_sequence *open = engine->batch.sequences; open; open = open->next) {
        open->published = open->output_count;
        if (an_lookahead_is_deferred(&open->ahead) && engine->deferred_count < AN_MAX_ROWS)
            engine->deferred[engine->deferred_count++] = open;
    }
    for (; done; done = done->next) {
        done->published = done->output_count;
        done->retired = true;
    }
}

/* This thread samples for every request, so its own rounding mode must not show. */
static bool step(an_batch *batch) {
    fenv_t callers = an_default_float_mode();
    bool stepped = an_batch_step(batch);
    fesetenv(&callers);
    return stepped;
}

/* With the lock held and no other driver. False if no sequence ran or ended. */
static bool drive(an_engine *engine, drive_goal goal) {
    an_batch *batch = &engine->batch;
    engine->driving = true;
    an_batch_add(batch, engine->arrivals);
    engine->arrivals = NULL;
    engine->newest = &engine->arrivals;
    uint64_t forgets = engine->forgets_asked;
    pthread_mutex_unlock(&engine->lock);

    an_sequence *done = NULL;
    bool stepped = false;
    an_batch_sweep(batch, &done);
    if (forgets != engine->forgets_done) an_state_cache_clear(&batch->cache);
    switch (goal) {
    case NOTHING_ELSE: break;
    case SHRINK_CACHE: an_admission_give_way(batch, false); break;
    case DROP_CLAIMS: an_admission_give_way(batch, true); break;
    case STEP: stepped = step(batch); break;
    }
    if (goal != NOTHING_ELSE) an_batch_sweep(batch, &done);
    atomic_store(&engine->held_bytes, an_batch_report(batch));

    pthread_mutex_lock(&engine->lock);
    publish(engine, done);
    if (goal == STEP) engine->stepped_at = an_now();
    engine->forgets_done = forgets;
    engine->driving = false;
    pthread_cond_broadcast(&engine->driven);
    return stepped || done;
}

/* With the lock held. It does not wait for `driven`, because two idle readers would keep waking each other. */
static void nap(an_engine *engine) {
    pthread_mutex_unlock(&engine->lock);
    (void)poll(NULL, 0, NAP_MS);
    pthread_mutex_lock(&engine->lock);
}

/* With the lock held. Waits for the driver, or drives without a step. If that changes nothing while a reader works on a
 * lookahead, it naps so as not to spin. */
static void drive_or_wait(an_engine *engine) {
    if (engine->driving)
        pthread_cond_wait(&engine->driven, &engine->lock);
    else if (!drive(engine, NOTHING_ELSE) && engine->deferred_count)
        nap(engine);
}

/* The budget calls this when another model needs memory. An engine that is being driven gives way at its next step. */
static void give_way(void *user) {
    an_engine *engine = user;
    pthread_mutex_lock(&engine->lock);
    drive_goal goal = an_now() - engine->stepped_at > STALLED_SECONDS ? DROP_CLAIMS : SHRINK_CACHE;
    if (!engine->driving && !atomic_load(&engine->batch.stopping)) (void)drive(engine, goal);
    pthread_mutex_unlock(&engine->lock);
}

/* ---- Work that is left to readers ---- */

/* A reader that waits for one sequence, and works on the lookahead of that or another. */
typedef struct {
    const an_engine *engine;
    const an_sequence *awaited, *helped;
} reader_work;

static bool is_unwanted(void *user) {
    const reader_work *work = user;
    return atomic_load(&work->engine->batch.stopping) || an_sequence_is_cancelled(work->awaited) ||
           an_sequence_is_cancelled(work->helped);
}

/* With the lock held: does one deferred lookahead of this thread's own streams, or with `anyones` of any stream. */
static bool look_ahead(an_engine *engine, const an_sequence *awaited, bool anyones) {
    for (size_t i = 0; i < engine->deferred_count; i++) {
        an_sequence *helped = engine->deferred[i];
        reader_work work = {.engine = engine, .awaited = awaited, .helped = helped};
        if (!anyones && !pthread_equal(helped->reader, pthread_self())) continue;
        if (is_unwanted(&work)) continue;
        if (!an_lookahead_volunteer(&helped->ahead)) continue;
        pthread_mutex_unlock(&engine->lock);
        an_lookahead_work(&helped->ahead, &(an_watch){.interrupted = is_unwanted, .user = &work});
        pthread_mutex_lock(&engine->lock);
        return true;
    }
    return false;
}

/* With the lock held, after a step in which nothing could run. What stands in the way is a stream that nobody reads, or
 * another model. */
static void clear_the_way(an_engine *engine, const an_sequence *awaited) {
    if (look_ahead(engine, awaited, false) || look_ahead(engine, awaited, true)) return;
    pthread_mutex_unlock(&engine->lock);
    (void)an_budget_press(engine->batch.tenant->budget);
    pthread_mutex_lock(&engine->lock);
    nap(engine);
}

/* ---- Interface ---- */

an_code an_engine_new(an_device *device, an_budget_tenant *tenant, uint64_t cache_bytes, an_engine **out,
                      an_error *error) {
    *out = NULL;
    an_engine *engine = malloc(sizeof *engine);
    if (!engine) return an_no_memory(error);
    *engine = (an_engine){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .driven = PTHREAD_COND_INITIALIZER,
                          .newest = &engine->arrivals,
                          .own_budget = an_budget_of(device->options.memory_limit)};
    an_budget_join(&engine->own_budget, &engine->own_tenant);
    an_code code = an_batch_init(&engine->batch, device, tenant ? tenant : &engine->own_tenant, cache_bytes, error);
    if (code != ANNEAL_OK) {
        an_engine_free(engine);
        return code;
    }
    atomic_store(&engine->held_bytes, an_batch_report(&engine->batch));
    an_budget_listen(engine->batch.tenant, give_way, engine);
    *out = engine;
    return ANNEAL_OK;
}

void an_engine_free(an_engine *engine) {
    if (!engine) return;
    an_budget_listen(engine->batch.tenant, NULL, NULL);
    an_batch_free(&engine->batch);
    an_budget_leave(&engine->own_tenant);
    an_budget_free(&engine->own_budget);
    pthread_cond_destroy(&engine->driven);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

void an_engine_stop(an_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    atomic_store(&engine->batch.stopping, true);
    while (engine->driving || engine->arrivals || engine->batch.sequences ||
           engine->forgets_done != engine->forgets_asked)
        drive_or_wait(engine);
    an_batch_free(&engine->batch);
    pthread_mutex_unlock(&engine->lock);
}

an_code an_engine_measure(an_engine *engine, const an_sequence *sequence, uint64_t *bytes, an_error *error) {
    return an_admission_measure(&engine->batch, sequence, bytes, error);
}

an_code an_engine_submit(an_engine *engine, an_sequence *sequence, an_error *error) {
    pthread_mutex_lock(&engine->lock);
    bool stopping = atomic_load(&engine->batch.stopping);
    if (!stopping) {
        sequence->reader = pthread_self();
        *engine->newest = sequence;
        engine->newest = &sequence->next;
    }
    pthread_mutex_unlock(&engine->lock);
    return stopping ? an_fail(error, ANNEAL_NOT_LOADED, "the model has been unloaded") : ANNEAL_OK;
}

bool an_engine_await(an_engine *engine, an_sequence *sequence, size_t read) {
    pthread_mutex_lock(&engine->lock);
    sequence->reader = pthread_self();
    while (sequence->published <= read && !sequence->retired) {
        if (look_ahead(engine, sequence, false)) continue;
        if (engine->driving || an_sequence_is_cancelled(sequence))
            drive_or_wait(engine);
        else if (!drive(engine, STEP))
            clear_the_way(engine, sequence);
    }
    bool more = sequence->published > read;
    pthread_mutex_unlock(&engine->lock);
    return more;
}

void an_engine_withdraw(an_engine *engine, an_sequence *sequence) {
    atomic_store(&sequence->cancelled, true);
    (void)an_engine_await(engine, sequence, SIZE_MAX);
}

uint64_t an_engine_held_bytes(const an_engine *engine) { return atomic_load(&engine->held_bytes); }

void an_engine_forget(an_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    if (!atomic_load(&engine->batch.stopping)) {
        engine->forgets_asked++;
        uint64_t mine = engine->forgets_asked;
        while (engine->forgets_done < mine) drive_or_wait(engine);
    }
    pthread_mutex_unlock(&engine->lock);
}
