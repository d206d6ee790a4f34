#include "engine/engine.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/float_mode.h"
#include "engine/batch.h"

struct an_engine {
    pthread_mutex_t lock;
    pthread_cond_t driven;
    bool driving;                    /* the batch belongs to the thread that set this */
    an_sequence *arrivals, **newest; /* waiting to join the batch, and the link at their end */
    uint64_t forgets_asked, forgets_done;
    atomic_size_t pages;
    an_batch batch;
};

an_code an_engine_new(an_device *device, uint64_t cache_bytes, an_engine **out, an_error *error) {
    *out = NULL;
    an_engine *engine = malloc(sizeof *engine);
    if (!engine) return an_no_memory(error);
    *engine =
        (an_engine){.lock = PTHREAD_MUTEX_INITIALIZER, .driven = PTHREAD_COND_INITIALIZER, .newest = &engine->arrivals};
    an_code code = an_batch_init(&engine->batch, device, cache_bytes, error);
    if (code == ANNEAL_OK)
        *out = engine;
    else
        an_engine_free(engine);
    return code;
}

void an_engine_free(an_engine *engine) {
    if (!engine) return;
    an_batch_free(&engine->batch);
    pthread_cond_destroy(&engine->driven);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

/* With the lock held: waits for the driving thread if there is one. Otherwise does the chores that others have asked
 * for, and a step if `step`. Since every driver does the chores, nobody waits for them longer than a step or two. */
static void drive_or_wait(an_engine *engine, bool step) {
    if (engine->driving) {
        pthread_cond_wait(&engine->driven, &engine->lock);
        return;
    }
    an_batch *batch = &engine->batch;
    engine->driving = true;
    an_batch_add(batch, engine->arrivals);
    engine->arrivals = NULL;
    engine->newest = &engine->arrivals;
    uint64_t forgets = engine->forgets_asked;
    pthread_mutex_unlock(&engine->lock);

    an_sequence *done = NULL;
    an_batch_sweep(batch, &done);
    if (forgets != engine->forgets_done) an_cache_clear(&batch->cache);
    if (step) {
        fenv_t callers = an_default_float_mode(); /* this thread samples for every request */
        an_batch_step(batch);
        fesetenv(&callers);
        an_batch_sweep(batch, &done);
    }

    pthread_mutex_lock(&engine->lock);
    for (an_sequence *open = batch->sequences; open; open = open->next) open->published = open->piece_count;
    for (; done; done = done->next) {
        done->published = done->piece_count;
        done->retired = true;
    }
    engine->forgets_done = forgets;
    atomic_store(&engine->pages, batch->cache.count + batch->cache.spare_count);
    engine->driving = false;
    pthread_cond_broadcast(&engine->driven);
}

void an_engine_stop(an_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    atomic_store(&engine->batch.stopping, true);
    while (engine->driving || engine->arrivals || engine->batch.sequences ||
           engine->forgets_done != engine->forgets_asked)
        drive_or_wait(engine, false);
    an_batch_free(&engine->batch);
    pthread_mutex_unlock(&engine->lock);
}

an_code an_engine_submit(an_engine *engine, an_sequence *sequence, an_error *error) {
    AN_TRY(an_batch_check_memory(&engine->batch, sequence->prompt_count + sequence->room, error));
    pthread_mutex_lock(&engine->lock);
    bool stopping = atomic_load(&engine->batch.stopping);
    if (!stopping) {
        *engine->newest = sequence;
        engine->newest = &sequence->next;
    }
    pthread_mutex_unlock(&engine->lock);
    return stopping ? an_fail(error, ANNEAL_NOT_LOADED, "the model has been unloaded") : ANNEAL_OK;
}

bool an_engine_await(an_engine *engine, an_sequence *sequence, size_t read) {
    pthread_mutex_lock(&engine->lock);
    while (sequence->published <= read && !sequence->retired)
        drive_or_wait(engine, !an_sequence_is_cancelled(sequence));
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
        while (engine->forgets_done < mine) drive_or_wait(engine, false);
    }
    pthread_mutex_unlock(&engine->lock);
}
