#include "engine/engine.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "engine/schedule.h"

/* For this long no reader has asked for a token, so its streams can wait while another model has their memory. */
static const double STALLED_SECONDS = 0.5;
enum { NAP_MS = 2 };

struct an_engine {
    pthread_mutex_t lock;
    pthread_cond_t driven;
    bool driving;                       /* the batch belongs to the thread that set this */
    an_sequence *arrivals, **newest;    /* waiting to join the batch, and the link at their end */
    an_sequence *deferred[AN_MAX_ROWS]; /* whose lookahead was left to a reader */
    size_t deferred_count;
    double stepped_at; /* when a reader last tried a step */
    uint64_t forgets_asked, forgets_done;
    atomic_size_t pages;
    an_batch batch;
    an_budget own_budget;
    an_tenant own_tenant;
};

/* ---- Driving ---- */

typedef enum { CHORES, GIVE_WAY, STAND_ASIDE, STEP } errand;

/* With the lock held. */
static void publish(an_engine *engine, an_sequence *done) {
    engine->deferred_count = 0;
    for (an_sequence *open = engine->batch.sequences; open; open = open->next) {
        open->published = open->piece_count;
        if (an_lookahead_is_deferred(&open->ahead) && engine->deferred_count < AN_MAX_ROWS)
            engine->deferred[engine->deferred_count++] = open;
    }
    for (; done; done = done->next) {
        done->published = done->piece_count;
        done->retired = true;
    }
}

/* With the lock held and no other driver: does the chores that others have asked for, and then the errand. Since every
 * driver does the chores, nobody waits for them longer than a step or two. False if no sequence ran or ended. */
static bool drive(an_engine *engine, errand task) {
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
    if (forgets != engine->forgets_done) an_cache_clear(&batch->cache);
    if (task == GIVE_WAY || task == STAND_ASIDE) an_schedule_give_way(batch, task == STAND_ASIDE);
    if (task == STEP) {
        fenv_t callers = an_default_float_mode(); /* this thread samples for every request */
        stepped = an_batch_step(batch);
        fesetenv(&callers);
    }
    if (task != CHORES) an_batch_sweep(batch, &done);
    atomic_store(&engine->pages, an_batch_report(batch));

    pthread_mutex_lock(&engine->lock);
    publish(engine, done);
    if (task == STEP) engine->stepped_at = an_now();
    engine->forgets_done = forgets;
    engine->driving = false;
    pthread_cond_broadcast(&engine->driven);
    return stepped || done;
}

/* With the lock held. Not a wait for `driven`, with which two idle readers would keep waking each other. */
static void nap(an_engine *engine) {
    pthread_mutex_unlock(&engine->lock);
    (void)poll(NULL, 0, NAP_MS);
    pthread_mutex_lock(&engine->lock);
}

/* With the lock held. It naps if nothing came of driving, so that waiting for another thread's work is no spin. */
static void do_chores(an_engine *engine) {
    if (engine->driving)
        pthread_cond_wait(&engine->driven, &engine->lock);
    else if (!drive(engine, CHORES) && engine->deferred_count)
        nap(engine);
}

/* An engine that is being driven sees to it at its next step. */
static void give_way(void *user) {
    an_engine *engine = user;
    pthread_mutex_lock(&engine->lock);
    errand task = an_now() - engine->stepped_at > STALLED_SECONDS ? STAND_ASIDE : GIVE_WAY;
    if (!engine->driving && !atomic_load(&engine->batch.stopping)) (void)drive(engine, task);
    pthread_mutex_unlock(&engine->lock);
}

/* ---- Work that is left to readers ---- */

typedef struct {
    const an_engine *engine;
    const an_sequence *awaited, *helped;
} favour;

static bool is_unwanted(void *user) {
    const favour *f = user;
    return atomic_load(&f->engine->batch.stopping) || an_sequence_is_cancelled(f->awaited) ||
           an_sequence_is_cancelled(f->helped);
}

/* With the lock held: does one deferred lookahead of this thread's own streams, or with `anyones` of any stream. */
static bool look_ahead(an_engine *engine, const an_sequence *awaited, bool anyones) {
    for (size_t i = 0; i < engine->deferred_count; i++) {
        favour f = {engine, awaited, engine->deferred[i]};
        an_sequence *helped = engine->deferred[i];
        if (!(anyones || pthread_equal(helped->reader, pthread_self())) || is_unwanted(&f)) continue;
        if (!an_lookahead_volunteer(&helped->ahead)) continue;
        pthread_mutex_unlock(&engine->lock);
        an_lookahead_work(helped, (an_interrupt){is_unwanted, &f});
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

an_code an_engine_new(an_device *device, an_tenant *tenant, uint64_t cache_bytes, an_engine **out, an_error *error) {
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
    (void)an_batch_report(&engine->batch);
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
        do_chores(engine);
    an_batch_free(&engine->batch);
    pthread_mutex_unlock(&engine->lock);
}

an_code an_engine_measure(an_engine *engine, const an_sequence *sequence, uint64_t *bytes, an_error *error) {
    *bytes = an_batch_bytes_for(&engine->batch, sequence->prompt_count + sequence->room);
    return an_batch_check_memory(&engine->batch, sequence->prompt_count + sequence->room, error);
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
            do_chores(engine);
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

size_t an_engine_pages(const an_engine *engine) { return atomic_load(&engine->pages); }

void an_engine_forget(an_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    if (!atomic_load(&engine->batch.stopping)) {
        uint64_t mine = ++engine->forgets_asked;
        while (engine->forgets_done < mine) do_chores(engine);
    }
    pthread_mutex_unlock(&engine->lock);
}
