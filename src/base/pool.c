/* pool.c: fork and join in well under a microsecond.
 *
 * A caller publishes its run in a slot, and works on it. Each thread owns a range of the tasks and takes from its
 * front; a thread that runs out steals from the back of another's. A run waits for tasks, not for threads, so a worker
 * that is asleep, descheduled or busy with another run delays nobody. While there are several runs, the workers take
 * turns among them.
 *
 * The slots are static, so a worker may look at one at any time. */
#include "base/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/machine.h"

enum { CACHE_LINE = 128, SPINS_PER_YIELD = 1024, SLOTS = 16 };

/* Long enough to bridge the sampling between two steps, short enough that an idle model costs nothing. */
static const double SPIN_SECONDS = 0.003;
/* How long a worker stays with one run while there are others. */
static const double TURN_SECONDS = 0.0005;

/* A range is one word: its next task, its end, and the run's last thread. With the third in the word, a worker that
 * comes late cannot take a task of a later run that is too narrow for it. */
enum { TASK_BITS = 28, MOST_TASKS = (1 << TASK_BITS) - 1 };

static size_t next_of(uint64_t range) { return range & MOST_TASKS; }
static size_t end_of(uint64_t range) { return range >> TASK_BITS & MOST_TASKS; }
static int last_thread_of(uint64_t range) { return (int)(range >> 2 * TASK_BITS); }

typedef struct {
    _Alignas(CACHE_LINE) atomic_bool taken;
    /* Valid for whoever holds a task: the run cannot end, and so cannot be replaced, until then. */
    _Alignas(CACHE_LINE) an_task_fn run;
    void *context;
    atomic_int size;
    _Alignas(CACHE_LINE) atomic_size_t unfinished;
    struct {
        _Alignas(CACHE_LINE) _Atomic uint64_t range;
    } threads[AN_MAX_THREADS];
} run_slot;

typedef struct {
    pthread_t thread;
    pthread_cond_t wake;
} worker;

/* What all the shares have in common. */
static struct {
    _Alignas(CACHE_LINE) atomic_uint epoch;
    atomic_int newest_size; /* of the run that was published last */
    atomic_int extra_runs;  /* runs in slots other than the first */
    atomic_bool stopping;
    _Alignas(CACHE_LINE) atomic_int awake; /* no worker below this number sleeps */
    size_t shares;                         /* these two are under `shares_lock` */
    int started;
    worker workers[AN_MAX_THREADS]; /* from 1 */
    run_slot slots[SLOTS];
} process;

static pthread_mutex_t shares_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;

struct an_pool {
    int size;
    an_watch watch;
};

static void spin_once(unsigned spins) {
    if (spins % SPINS_PER_YIELD == 0) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static inline bool claim(run_slot *slot, int owner, int self, size_t *task) {
    _Atomic uint64_t *word = &slot->threads[owner].range;
    uint64_t range = atomic_load_explicit(word, memory_order_relaxed);
    while (next_of(range) < end_of(range) && self <= last_thread_of(range)) {
        uint64_t rest = owner == self ? range + 1 : range - ((uint64_t)1 << TASK_BITS);
        if (atomic_compare_exchange_weak(word, &range, rest)) {
            *task = owner == self ? next_of(range) : end_of(rest);
            return true;
        }
    }
    return false;
}

/* ---- Workers ---- */

static bool has_extra_runs(void) { return atomic_load_explicit(&process.extra_runs, memory_order_relaxed) > 0; }

/* Runs a slot's tasks until they run out, or until another run is due its turn. Says whether it left any. */
static bool work_on(run_slot *slot, int self) {
    int size = atomic_load_explicit(&slot->size, memory_order_relaxed);
    if (self >= size) return false;
    size_t done = 0, task;
    double turn_ends = 0;
    bool leaves = false;
    for (int i = 0; i < size && !leaves; i++) {
        int owner = (self + i) % size;
        while (claim(slot, owner, self, &task)) {
            if (turn_ends == 0 && has_extra_runs()) turn_ends = an_now() + TURN_SECONDS;
            slot->run(slot->context, task, self);
            done++;
            leaves = has_extra_runs() && an_now() > turn_ends;
            if (leaves) break;
        }
    }
    if (done) atomic_fetch_sub_explicit(&slot->unfinished, done, memory_order_release);
    return leaves;
}

static void work_on_all(int self) {
    bool more = true;
    while (more) {
        more = work_on(process.slots, self);
        for (run_slot *slot = process.slots + 1; slot < process.slots + SLOTS; slot++) {
            if (!has_extra_runs()) break;
            if (atomic_load_explicit(&slot->unfinished, memory_order_relaxed)) more |= work_on(slot, self);
        }
    }
}

static void sleep_until_notified(int self, unsigned seen) {
    pthread_mutex_lock(&sleep_lock);
    if (self < atomic_load(&process.awake)) atomic_store(&process.awake, self);
    if (atomic_load(&process.epoch) == seen) pthread_cond_wait(&process.workers[self].wake, &sleep_lock);
    pthread_mutex_unlock(&sleep_lock);
}

/* Runs that are too narrow for a worker neither wake it nor keep it awake. */
static void *worker_main(void *argument) {
    int self = (int)((worker *)argument - process.workers);
    an_prefer_fast_cores();
    fesetenv(FE_DFL_ENV); /* the host's rounding and flush modes must not reach the results */
    double sleep_at = 0;
    unsigned seen = 0;
    for (unsigned spins = 1;; spins++) {
        unsigned epoch = atomic_load_explicit(&process.epoch, memory_order_acquire);
        if (atomic_load(&process.stopping)) return NULL;
        if (epoch != seen) {
            seen = epoch;
            if (self < atomic_load_explicit(&process.newest_size, memory_order_relaxed)) spins = 1;
            work_on_all(self);
        }
        spin_once(spins);
        if (spins == SPINS_PER_YIELD) sleep_at = an_now() + SPIN_SECONDS;
        if (spins % SPINS_PER_YIELD == 0 && an_now() > sleep_at) sleep_until_notified(self, seen);
    }
}

/* Makes the workers look at the slots again, and wakes those below `size`. */
static void notify_workers(int size) {
    atomic_store_explicit(&process.newest_size, size, memory_order_relaxed);
    atomic_fetch_add(&process.epoch, 1);
    if (atomic_load(&process.awake) >= size) return;
    pthread_mutex_lock(&sleep_lock);
    for (int i = 1; i < size; i++) pthread_cond_signal(&process.workers[i].wake);
    if (atomic_load(&process.awake) < size) atomic_store(&process.awake, size);
    pthread_mutex_unlock(&sleep_lock);
}

/* ---- Shares. The first three need `shares_lock`. ---- */

static bool start_workers(int size) {
    /* Workers inherit a full mask, so that the host's signals go to the host's threads. */
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    while (process.started + 1 < size) {
        worker *next = &process.workers[process.started + 1];
        next->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
        if (pthread_create(&next->thread, NULL, worker_main, next) != 0) break;
        process.started++;
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return process.started + 1 >= size;
}

static void stop_workers(void) {
    atomic_store(&process.stopping, true);
    notify_workers(process.started + 1);
    for (; process.started; process.started--) {
        pthread_join(process.workers[process.started].thread, NULL);
        pthread_cond_destroy(&process.workers[process.started].wake);
    }
    atomic_store(&process.stopping, false);
}

static bool add_share(int size) {
    bool started = start_workers(size);
    if (started) process.shares++;
    if (!process.shares) stop_workers();
    return started;
}

static void before_fork(void) {
    pthread_mutex_lock(&shares_lock);
    pthread_mutex_lock(&sleep_lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&sleep_lock);
    pthread_mutex_unlock(&shares_lock);
}

/* A child has none of the workers, and must be able to start its own. Other threads' runs are lost. */
static void after_fork_in_child(void) {
    for (; process.started; process.started--)
        process.workers[process.started].wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    for (run_slot *slot = process.slots; slot < process.slots + SLOTS; slot++)
        if (atomic_load(&slot->taken)) memset(slot, 0, sizeof *slot);
    atomic_store(&process.extra_runs, 0);
    after_fork();
}

static void prepare_for_forks(void) { (void)pthread_atfork(before_fork, after_fork, after_fork_in_child); }

an_code an_pool_new(int threads, an_pool **out, an_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *out = NULL;
    if (threads < 1 || threads > AN_MAX_THREADS)
        return an_fail(error, ANNEAL_INVALID, "threads is %d, expected 1 to %d", threads, AN_MAX_THREADS);
    an_pool *pool = calloc(1, sizeof *pool);
    if (!pool) return an_no_memory(error);
    pool->size = threads;
    if (threads > 1) {
        pthread_once(&once, prepare_for_forks);
        pthread_mutex_lock(&shares_lock);
        bool added = add_share(threads);
        pthread_mutex_unlock(&shares_lock);
        if (!added) {
            free(pool);
            return an_fail(error, ANNEAL_NO_MEMORY, "the system has no memory or room for %d threads", threads);
        }
    }
    *out = pool;
    return ANNEAL_OK;
}

void an_pool_free(an_pool *pool) {
    if (pool && pool->size > 1) {
        pthread_mutex_lock(&shares_lock);
        AN_ASSERT(process.shares > 0);
        process.shares--;
        if (process.shares == 0) stop_workers();
        pthread_mutex_unlock(&shares_lock);
    }
    free(pool);
}

int an_pool_size(const an_pool *pool) { return pool->size; }

an_watch *an_pool_watch(an_pool *pool) { return &pool->watch; }

/* ---- Runs ---- */

/* NULL if all are taken. There are then enough callers to fill the cores, so this one works alone. */
static run_slot *take_slot(void) {
    for (run_slot *slot = process.slots; slot < process.slots + SLOTS; slot++) {
        if (atomic_exchange_explicit(&slot->taken, true, memory_order_acquire)) continue;
        if (slot != process.slots) atomic_fetch_add(&process.extra_runs, 1);
        return slot;
    }
    return NULL;
}

static void release_slot(run_slot *slot) {
    if (slot != process.slots) atomic_fetch_sub(&process.extra_runs, 1);
    atomic_store_explicit(&slot->taken, false, memory_order_release);
}

static void publish(run_slot *slot, int threads, size_t count, an_task_fn run, void *context) {
    AN_ASSERT(threads > 1 && threads <= AN_MAX_THREADS && count <= MOST_TASKS);
    slot->run = run;
    slot->context = context;
    atomic_store_explicit(&slot->size, threads, memory_order_relaxed);
    atomic_store_explicit(&slot->unfinished, count, memory_order_relaxed);
    uint64_t size = (uint64_t)threads;
    uint64_t last = (size - 1) << 2 * TASK_BITS;
    uint64_t next = 0;
    for (uint64_t i = 0; i < size; i++) {
        uint64_t end = count * (i + 1) / size;
        atomic_store_explicit(&slot->threads[i].range, next | end << TASK_BITS | last, memory_order_release);
        next = end;
    }
    notify_workers(threads);
}

/* Takes back the tasks that have not begun, and gives their number. */
static size_t withdraw(run_slot *slot, int size) {
    size_t count = 0;
    for (int i = 0; i < size; i++) {
        uint64_t range = atomic_exchange(&slot->threads[i].range, 0);
        count += end_of(range) - next_of(range);
    }
    return count;
}

static bool stops_after_task(an_pool *pool) {
    return an_stops_after((an_pace){.watch = &pool->watch, .thread = 0}, pool->watch.task_work);
}

static void work_and_wait(an_pool *pool, run_slot *slot, an_task_fn run, void *context) {
    size_t done = 0, task;
    for (int owner = 0; owner < pool->size; owner++)
        while (claim(slot, owner, 0, &task)) {
            run(context, task, 0);
            done++;
            if (stops_after_task(pool)) done += withdraw(slot, pool->size);
        }
    if (done) atomic_fetch_sub_explicit(&slot->unfinished, done, memory_order_release);
    /* Only this thread may ask whether a worker's long task should stop. */
    for (unsigned spins = 1; atomic_load_explicit(&slot->unfinished, memory_order_acquire); spins++) {
        spin_once(spins);
        if (spins % SPINS_PER_YIELD == 0) (void)an_watch_poll(&pool->watch);
    }
}

void an_pool_run(an_pool *pool, size_t count, an_task_fn run, void *context) {
    if (an_has_stopped(&pool->watch)) return;
    run_slot *slot = count > 1 && count <= MOST_TASKS && pool->size > 1 ? take_slot() : NULL;
    if (slot) {
        publish(slot, pool->size, count, run, context);
        work_and_wait(pool, slot, run, context);
        release_slot(slot);
        return;
    }
    for (size_t task = 0; task < count; task++) {
        run(context, task, 0);
        if (stops_after_task(pool)) return;
    }
}
