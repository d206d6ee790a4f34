/* pool.c: fork and join in well under a microsecond.
 *
 * A caller posts its run on a board, and works on it. Each thread owns a range of the tasks and takes from its front; a
 * thread that runs out takes from the back of another's. A run waits for tasks, not for threads, so a helper that is
 * asleep, descheduled or busy with another run delays nobody. While several runs are posted, the helpers go round them.
 *
 * The boards are static, so a helper may look at one at any time. */
#include "base/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/machine.h"

enum { LINE = 128, SPINS_PER_YIELD = 1024, BOARDS = 16 };

/* Long enough to bridge the sampling between two steps, short enough that an idle model costs nothing. */
static const double SPIN_SECONDS = 0.003;
/* How long a helper stays with one run while there are others. */
static const double VISIT_SECONDS = 0.0005;

/* A range is one word: its next task, its end, and the run's last thread. With the third in the word, a helper that
 * comes late cannot take a task of a later run that is too narrow for it. */
enum { TASK_BITS = 28, MOST_TASKS = (1 << TASK_BITS) - 1 };

static size_t next_of(uint64_t range) { return range & MOST_TASKS; }
static size_t end_of(uint64_t range) { return range >> TASK_BITS & MOST_TASKS; }
static int last_thread_of(uint64_t range) { return (int)(range >> 2 * TASK_BITS); }

typedef struct {
    _Alignas(LINE) atomic_bool taken;
    /* Valid for whoever holds a task: the run cannot end, and so cannot be replaced, until then. */
    _Alignas(LINE) an_task_fn run;
    void *context;
    atomic_int size;
    _Alignas(LINE) atomic_size_t unfinished;
    struct {
        _Alignas(LINE) _Atomic uint64_t range;
    } threads[AN_MAX_THREADS];
} board;

typedef struct {
    pthread_t thread;
    pthread_cond_t wake;
} helper;

static struct {
    _Alignas(LINE) atomic_uint epoch;
    atomic_int newest_size; /* of the run that was posted last */
    atomic_int crowd;       /* runs on other boards than the first */
    atomic_bool stopping;
    _Alignas(LINE) atomic_int awake; /* no helper below this number sleeps */
    size_t shares;                   /* these two are under `hiring` */
    int started;
    helper helpers[AN_MAX_THREADS]; /* from 1 */
    board boards[BOARDS];
} crew;

static pthread_mutex_t hiring = PTHREAD_MUTEX_INITIALIZER, sleeping = PTHREAD_MUTEX_INITIALIZER;

struct an_pool {
    int size;
    an_watch watch;
};

static void relax(unsigned spins) {
    if (spins % SPINS_PER_YIELD == 0) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static inline bool claim(board *b, int owner, int self, size_t *task) {
    _Atomic uint64_t *word = &b->threads[owner].range;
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

/* ---- Helpers ---- */

static bool is_crowded(void) { return atomic_load_explicit(&crew.crowd, memory_order_relaxed) > 0; }

/* Says whether it left before the tasks ran out. */
static bool visit(board *b, int self) {
    int size = atomic_load_explicit(&b->size, memory_order_relaxed);
    size_t done = 0, task;
    double until = 0;
    bool leaves = false;
    for (int i = 0; self < size && i < size; i++)
        for (int owner = (self + i) % size; !leaves && claim(b, owner, self, &task); done++) {
            if (until == 0 && is_crowded()) until = an_now() + VISIT_SECONDS;
            b->run(b->context, task, self);
            leaves = is_crowded() && an_now() > until;
        }
    if (done) atomic_fetch_sub_explicit(&b->unfinished, done, memory_order_release);
    return leaves;
}

static void help(int self) {
    for (bool more = true; more;) {
        more = visit(crew.boards, self);
        for (board *b = crew.boards + 1; b < crew.boards + BOARDS && is_crowded(); b++)
            if (atomic_load_explicit(&b->unfinished, memory_order_relaxed)) more |= visit(b, self);
    }
}

static void sleep_through(int self, unsigned seen) {
    pthread_mutex_lock(&sleeping);
    if (self < atomic_load(&crew.awake)) atomic_store(&crew.awake, self);
    if (atomic_load(&crew.epoch) == seen) pthread_cond_wait(&crew.helpers[self].wake, &sleeping);
    pthread_mutex_unlock(&sleeping);
}

/* Runs that are too narrow for a helper neither wake it nor keep it awake. */
static void *helper_main(void *argument) {
    int self = (int)((helper *)argument - crew.helpers);
    an_prefer_fast_cores();
    fesetenv(FE_DFL_ENV); /* the host's rounding and flush modes must not reach the results */
    double give_up = 0;
    for (unsigned seen = 0, spins = 1;; spins++) {
        unsigned epoch = atomic_load_explicit(&crew.epoch, memory_order_acquire);
        if (atomic_load(&crew.stopping)) return NULL;
        if (epoch != seen) {
            seen = epoch;
            if (self < atomic_load_explicit(&crew.newest_size, memory_order_relaxed)) spins = 1;
            help(self);
        }
        relax(spins);
        if (spins == SPINS_PER_YIELD) give_up = an_now() + SPIN_SECONDS;
        if (spins % SPINS_PER_YIELD == 0 && an_now() > give_up) sleep_through(self, seen);
    }
}

/* Tells the helpers below `size` that there is news. */
static void announce(int size) {
    atomic_store_explicit(&crew.newest_size, size, memory_order_relaxed);
    atomic_fetch_add(&crew.epoch, 1);
    if (atomic_load(&crew.awake) >= size) return;
    pthread_mutex_lock(&sleeping);
    for (int i = 1; i < size; i++) pthread_cond_signal(&crew.helpers[i].wake);
    if (atomic_load(&crew.awake) < size) atomic_store(&crew.awake, size);
    pthread_mutex_unlock(&sleeping);
}

/* ---- Shares. The first three need `hiring`. ---- */

static bool hire(int size) {
    /* Helpers inherit a full mask, so that the host's signals go to the host's threads. */
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    while (crew.started + 1 < size) {
        helper *next = &crew.helpers[crew.started + 1];
        next->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
        if (pthread_create(&next->thread, NULL, helper_main, next) != 0) break;
        crew.started++;
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return crew.started + 1 >= size;
}

static void dismiss(void) {
    atomic_store(&crew.stopping, true);
    announce(crew.started + 1);
    for (; crew.started; crew.started--) {
        pthread_join(crew.helpers[crew.started].thread, NULL);
        pthread_cond_destroy(&crew.helpers[crew.started].wake);
    }
    atomic_store(&crew.stopping, false);
}

static bool add_share(int size) {
    bool hired = hire(size);
    crew.shares += hired;
    if (!crew.shares) dismiss();
    return hired;
}

static void before_fork(void) {
    pthread_mutex_lock(&hiring);
    pthread_mutex_lock(&sleeping);
}

static void after_fork(void) {
    pthread_mutex_unlock(&sleeping);
    pthread_mutex_unlock(&hiring);
}

/* A child has none of the helpers, and must be able to start its own. Runs that other threads had posted are lost. */
static void after_fork_in_child(void) {
    for (; crew.started; crew.started--) crew.helpers[crew.started].wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    for (board *b = crew.boards; b < crew.boards + BOARDS; b++)
        if (atomic_load(&b->taken)) memset(b, 0, sizeof *b);
    atomic_store(&crew.crowd, 0);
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
        pthread_mutex_lock(&hiring);
        bool added = add_share(threads);
        pthread_mutex_unlock(&hiring);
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
        pthread_mutex_lock(&hiring);
        if (--crew.shares == 0) dismiss();
        pthread_mutex_unlock(&hiring);
    }
    free(pool);
}

int an_pool_size(const an_pool *pool) { return pool->size; }

an_watch *an_pool_watch(an_pool *pool) { return &pool->watch; }

/* ---- Runs ---- */

/* NULL if all are taken: there are then callers enough to fill the cores. */
static board *take_board(void) {
    for (board *b = crew.boards; b < crew.boards + BOARDS; b++) {
        if (atomic_exchange_explicit(&b->taken, true, memory_order_acquire)) continue;
        if (b != crew.boards) atomic_fetch_add(&crew.crowd, 1);
        return b;
    }
    return NULL;
}

static void return_board(board *b) {
    if (b != crew.boards) atomic_fetch_sub(&crew.crowd, 1);
    atomic_store_explicit(&b->taken, false, memory_order_release);
}

static void post(board *b, int threads, size_t count, an_task_fn run, void *context) {
    b->run = run;
    b->context = context;
    atomic_store_explicit(&b->size, threads, memory_order_relaxed);
    atomic_store_explicit(&b->unfinished, count, memory_order_relaxed);
    uint64_t size = (uint64_t)threads, last = (size - 1) << 2 * TASK_BITS;
    for (uint64_t i = 0, next = 0, end; i < size; i++, next = end) {
        end = count * (i + 1) / size;
        atomic_store_explicit(&b->threads[i].range, next | end << TASK_BITS | last, memory_order_release);
    }
    announce(threads);
}

/* Takes back the tasks that have not begun, and gives their number. */
static size_t withdraw(board *b, int size) {
    size_t count = 0;
    for (int i = 0; i < size; i++) {
        uint64_t range = atomic_exchange(&b->threads[i].range, 0);
        count += end_of(range) - next_of(range);
    }
    return count;
}

static bool stops_after_task(an_pool *pool) {
    return an_stops_after((an_pace){&pool->watch, 0}, pool->watch.task_work);
}

static void lead(an_pool *pool, board *b, an_task_fn run, void *context) {
    size_t done = 0, task;
    for (int owner = 0; owner < pool->size; owner++)
        for (; claim(b, owner, 0, &task); done++) {
            run(context, task, 0);
            if (stops_after_task(pool)) done += withdraw(b, pool->size);
        }
    if (done) atomic_fetch_sub_explicit(&b->unfinished, done, memory_order_release);
    /* Only this thread may ask whether a helper's long task should stop. */
    for (unsigned spins = 1; atomic_load_explicit(&b->unfinished, memory_order_acquire); spins++) {
        relax(spins);
        if (spins % SPINS_PER_YIELD == 0) (void)an_look(&pool->watch);
    }
}

void an_pool_run(an_pool *pool, size_t count, an_task_fn run, void *context) {
    if (an_has_stopped(&pool->watch)) return;
    board *b = count > 1 && count <= MOST_TASKS && pool->size > 1 ? take_board() : NULL;
    if (b) {
        post(b, pool->size, count, run, context);
        lead(pool, b, run, context);
        return_board(b);
        return;
    }
    for (size_t task = 0; task < count; task++) {
        run(context, task, 0);
        if (stops_after_task(pool)) return;
    }
}
