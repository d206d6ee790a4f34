/* pool.c: fork and join in well under a microsecond.
 *
 * Each thread owns a range of the tasks and takes from its front; a thread that runs out takes from the back of
 * another's. A run waits for tasks, not for threads, so a thread that is asleep or was descheduled delays nobody. */
#include "base/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/memory.h"

enum { LINE = 128, SPINS_PER_YIELD = 1024 };

/* Long enough to bridge the sampling between two steps, short enough that an idle model costs nothing. */
static const double SPIN_SECONDS = 0.003;

typedef struct {
    _Alignas(LINE) _Atomic uint64_t range; /* the next task in the low half, the end in the high half */
    an_pool *pool;
    pthread_t thread;
    int index;
} worker;

struct an_pool {
    /* Valid for whoever holds a task: the run cannot end, and so cannot be replaced, until then. */
    _Alignas(LINE) an_task_fn run;
    void *context;
    atomic_uint epoch;
    _Alignas(LINE) atomic_size_t unfinished;
    _Alignas(LINE) atomic_int sleepers;
    atomic_bool stopping;
    int size, started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    worker workers[AN_MAX_THREADS];
};

static void relax(unsigned spins) {
    if (spins % SPINS_PER_YIELD == 0) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static bool claim(worker *owner, bool from_back, size_t *task) {
    uint64_t range = atomic_load_explicit(&owner->range, memory_order_relaxed);
    while ((uint32_t)range < range >> 32) {
        uint64_t rest = from_back ? range - ((uint64_t)1 << 32) : range + 1;
        if (atomic_compare_exchange_weak(&owner->range, &range, rest)) {
            *task = from_back ? rest >> 32 : (uint32_t)range;
            return true;
        }
    }
    return false;
}

static void work(an_pool *pool, int self) {
    size_t done = 0, task;
    for (int i = 0; i < pool->size; i++)
        for (; claim(&pool->workers[(self + i) % pool->size], i > 0, &task); done++)
            pool->run(pool->context, task, self);
    if (done) atomic_fetch_sub_explicit(&pool->unfinished, done, memory_order_release);
}

static void sleep_through(an_pool *pool, unsigned seen) {
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->epoch) == seen) pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static unsigned await_epoch(an_pool *pool, unsigned seen) {
    double give_up = 0;
    for (unsigned spins = 1;; spins++) {
        unsigned epoch = atomic_load_explicit(&pool->epoch, memory_order_acquire);
        if (epoch != seen) return epoch;
        relax(spins);
        if (spins == SPINS_PER_YIELD) give_up = an_now() + SPIN_SECONDS;
        if (spins % SPINS_PER_YIELD == 0 && an_now() > give_up) sleep_through(pool, seen);
    }
}

static void announce(an_pool *pool) {
    atomic_fetch_add(&pool->epoch, 1);
    if (atomic_load(&pool->sleepers) == 0) return;
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void *worker_main(void *argument) {
    worker *self = argument;
    an_prefer_fast_cores();
    fesetenv(FE_DFL_ENV); /* the host's rounding and flush modes must not reach the results */
    for (unsigned seen = 0;;) {
        seen = await_epoch(self->pool, seen);
        if (atomic_load(&self->pool->stopping)) return NULL;
        work(self->pool, self->index);
    }
}

static int start_workers(an_pool *pool) {
    /* Workers inherit a full mask, so that the host's signals go to the host's threads. */
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    int failure = 0;
    for (int i = 1; i < pool->size && !failure; i++) {
        pool->workers[i].pool = pool;
        pool->workers[i].index = i;
        failure = pthread_create(&pool->workers[i].thread, NULL, worker_main, &pool->workers[i]);
        if (!failure) pool->started = i;
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return failure;
}

an_code an_pool_new(int threads, an_pool **out, an_error *error) {
    *out = NULL;
    if (threads < 1 || threads > AN_MAX_THREADS)
        return an_fail(error, ANNEAL_INVALID, "threads is %d, expected 1 to %d", threads, AN_MAX_THREADS);
    an_pool *pool = an_pages_alloc(sizeof *pool, false);
    if (!pool) return an_no_memory(error);
    pool->size = threads;
    pool->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if (start_workers(pool) != 0) {
        an_pool_free(pool);
        return an_fail(error, ANNEAL_NO_MEMORY, "the system has no memory or room for %d threads", threads);
    }
    *out = pool;
    return ANNEAL_OK;
}

void an_pool_free(an_pool *pool) {
    if (!pool) return;
    atomic_store(&pool->stopping, true);
    announce(pool);
    for (int i = 1; i <= pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    an_pages_free(pool, sizeof *pool);
}

int an_pool_size(const an_pool *pool) { return pool->size; }

void an_pool_run(an_pool *pool, size_t count, an_task_fn run, void *context) {
    if (count <= 1 || pool->size == 1) {
        for (size_t task = 0; task < count; task++) run(context, task, 0);
        return;
    }
    pool->run = run;
    pool->context = context;
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    uint64_t size = (uint64_t)pool->size;
    for (uint64_t i = 0; i < size; i++) {
        uint64_t range = count * i / size | count * (i + 1) / size << 32;
        atomic_store_explicit(&pool->workers[i].range, range, memory_order_release);
    }
    announce(pool);
    work(pool, 0);
    for (unsigned spins = 1; atomic_load_explicit(&pool->unfinished, memory_order_acquire); spins++) relax(spins);
}
