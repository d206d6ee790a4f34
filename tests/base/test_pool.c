#include <stdatomic.h>
#include <unistd.h>

#include "base/pool.h"
#include "unit.h"

enum { MOST = 100 };

typedef struct {
    int runs[MOST]; /* plain, so that TSan sees a run that ends too soon */
    atomic_int inside[AN_MAX_THREADS], clashes;
} tally;

static void count(void *context, size_t task, int thread) {
    tally *t = context;
    if (atomic_fetch_add(&t->inside[thread], 1) != 0) t->clashes++;
    t->runs[task]++;
    t->inside[thread]--;
}

static void every_task_runs_once(void **state) {
    (void)state;
    for (int threads = 1; threads <= 5; threads++) {
        an_pool *pool;
        assert_int_equal(an_pool_new(threads, &pool, NULL), ANNEAL_OK);
        for (size_t round = 0; round < 2000; round++) {
            tally t = {0};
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

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_task_runs_once), cmocka_unit_test(sleeping_workers_wake),
                                       cmocka_unit_test(a_bad_size_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
