#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/pool.h"
#include "unit.h"

enum { MOST = 100 };

typedef struct {
    int threads;
    int runs[MOST]; /* plain, so that TSan sees a run that ends too soon */
    atomic_int inside[AN_MAX_THREADS], clashes;
} tally;

static void count(void *context, size_t task, int thread) {
    tally *t = context;
    if (atomic_fetch_add(&t->inside[thread], 1) != 0 || thread >= t->threads) t->clashes++;
    t->runs[task]++;
    t->inside[thread]--;
}

static void every_task_runs_once(void **state) {
    (void)state;
    for (int threads = 1; threads <= 5; threads++) {
        an_pool *pool;
        assert_int_equal(an_pool_new(threads, &pool, NULL), ANNEAL_OK);
        for (size_t round = 0; round < 2000; round++) {
            tally t = {.threads = threads};
            size_t tasks = round * 7 % MOST;
            if (round % 500 == 0) usleep(20000); /* long enough for the workers to fall asleep */
            an_pool_run(pool, tasks, count, &t);
            for (size_t i = 0; i < MOST; i++) assert_int_equal(t.runs[i], i < tasks);
            assert_int_equal(t.clashes, 0);
        }
        an_pool_free(pool);
    }
}

static void meet(void *context, size_t task, int thread) {
    (void)task, (void)thread;
    atomic_int *arrived = context;
    ++*arrived;
    while (*arrived < 3) usleep(100);
}

/* The run can end only if three threads are inside it at once. */
static void sleeping_workers_wake(void **state) {
    (void)state;
    an_pool *pool;
    atomic_int arrived = 0;
    assert_int_equal(an_pool_new(3, &pool, NULL), ANNEAL_OK);
    usleep(50000);
    an_pool_run(pool, 3, meet, &arrived);
    assert_int_equal(arrived, 3);
    an_pool_free(pool);
}

static void a_bad_size_is_refused(void **state) {
    (void)state;
    an_pool *pool;
    an_error error;
    assert_int_equal(an_pool_new(257, &pool, &error), ANNEAL_INVALID);
    assert_string_equal(error.message, "threads is 257, expected 1 to 256");
}

/* ---- Several users ---- */

typedef struct {
    int threads;
    size_t faults;
} user;

static void *use_own_share(void *context) {
    user *u = context;
    an_pool *pool = NULL;
    for (size_t round = 0; round < 300; round++) {
        if (round % 100 == 0) { /* shares come and go while others run */
            an_pool_free(pool);
            if (an_pool_new(u->threads, &pool, NULL) != ANNEAL_OK) return NULL;
        }
        tally t = {.threads = u->threads};
        size_t tasks = round * 7 % MOST;
        an_pool_run(pool, tasks, count, &t);
        for (size_t i = 0; i < MOST; i++) u->faults += t.runs[i] != (i < tasks);
        u->faults += (size_t)t.clashes;
    }
    an_pool_free(pool);
    return u;
}

/* There are more callers than boards. */
static void callers_of_different_sizes_run_at_once(void **state) {
    (void)state;
    enum { USERS = 20 };
    pthread_t threads[USERS];
    user users[USERS];
    for (int i = 0; i < USERS; i++) {
        users[i] = (user){1 + i % 5, 0};
        assert_int_equal(pthread_create(&threads[i], NULL, use_own_share, &users[i]), 0);
    }
    for (int i = 0; i < USERS; i++) {
        void *finished;
        pthread_join(threads[i], &finished);
        assert_non_null(finished);
        assert_int_equal(users[i].faults, 0);
    }
}

static atomic_bool long_run_has_helpers, others_are_done;

static void doze(void *context, size_t task, int thread) {
    (void)context, (void)task;
    if (thread) long_run_has_helpers = true;
    usleep(100);
}

static bool is_done(void *user_data) {
    (void)user_data;
    return others_are_done;
}

static void *run_for_hours(void *pool) {
    an_watch_start(an_pool_watch(pool), is_done, NULL);
    an_pool_watch(pool)->task_work = AN_WATCH_INTERVAL;
    an_pool_run(pool, 200000000, doze, NULL);
    return NULL;
}

/* The short run can end only if both helpers leave the long one for it, and the long one only if it is stopped. */
static void a_long_run_shares_its_helpers_and_can_be_stopped(void **state) {
    (void)state;
    an_pool *first, *second;
    pthread_t thread;
    atomic_int arrived = 0;
    assert_int_equal(an_pool_new(3, &first, NULL), ANNEAL_OK);
    assert_int_equal(an_pool_new(3, &second, NULL), ANNEAL_OK);
    assert_int_equal(pthread_create(&thread, NULL, run_for_hours, first), 0);
    while (!long_run_has_helpers) usleep(100);
    an_pool_run(second, 3, meet, &arrived);
    others_are_done = true;
    pthread_join(thread, NULL);
    assert_true(an_has_stopped(an_pool_watch(first)) && !an_has_stopped(an_pool_watch(second)));
    an_pool_free(first);
    an_pool_free(second);
}

static int threads_alive(void) {
    DIR *folder = opendir("/proc/self/task");
    if (!folder) skip();
    int found = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) found += entry->d_name[0] != '.';
    if (folder) closedir(folder);
    return found;
}

/* A thread that was joined may stay listed for a moment. */
static void await_threads(int expected) {
    for (int tries = 0; tries < 5000 && threads_alive() != expected; tries++) usleep(1000);
    assert_int_equal(threads_alive(), expected);
}

static void ten_shares_have_one_set_of_threads_which_goes_with_the_last(void **state) {
    (void)state;
    an_pool *pools[10];
    usleep(50000);
    int before = threads_alive();
    for (size_t i = 0; i < 10; i++) assert_int_equal(an_pool_new(4, &pools[i], NULL), ANNEAL_OK);
    await_threads(before + 3);
    for (size_t i = 0; i < 9; i++) an_pool_free(pools[i]);
    atomic_int arrived = 0;
    an_pool_run(pools[9], 3, meet, &arrived);
    an_pool_free(pools[9]);
    await_threads(before);
}

static void a_forked_child_starts_its_own_helpers(void **state) {
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* it forbids new threads in such a child */
#endif
    an_pool *pool, *own;
    assert_int_equal(an_pool_new(3, &pool, NULL), ANNEAL_OK);
    usleep(20000);
    pid_t child = fork();
    if (child == 0) {
        atomic_int arrived = 0;
        alarm(60);
        if (an_pool_new(3, &own, NULL) == ANNEAL_OK) an_pool_run(own, 3, meet, &arrived);
        an_pool_free(own);
        an_pool_free(pool);
        _exit(arrived == 3 ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    an_pool_free(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_task_runs_once),
                                       cmocka_unit_test(sleeping_workers_wake),
                                       cmocka_unit_test(a_bad_size_is_refused),
                                       cmocka_unit_test(callers_of_different_sizes_run_at_once),
                                       cmocka_unit_test(a_long_run_shares_its_helpers_and_can_be_stopped),
                                       cmocka_unit_test(ten_shares_have_one_set_of_threads_which_goes_with_the_last),
                                       cmocka_unit_test(a_forked_child_starts_its_own_helpers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
