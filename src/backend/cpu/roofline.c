#include "backend/cpu/roofline.h"

#include <string.h>

#include "backend/cpu/cpu.h"
#include "base/clock.h"
#include "base/machine.h"
#include "base/pool.h"

enum { CHUNK = 1 << 20, CHUNKS = 1024, FLOPS_ROUNDS = 1 << 17, FLOPS_TASKS_A_THREAD = 64, TRIES = 8 };

typedef struct {
    const an_kernels *kernels;
    const an_matmul_kernels *family;
    uint8_t *memory;
} probe;

/* Untouched pages would all be the one page of zeros, which stays in cache. */
static void fill_task(void *context, size_t task, int thread) {
    memset(((probe *)context)->memory + task * CHUNK, 1 + thread, CHUNK);
}

static void read_task(void *context, size_t task, int thread) {
    const probe *with = context;
    (void)thread;
    with->kernels->row->read(with->memory + task * CHUNK, CHUNK);
}

static void flops_task(void *context, size_t task, int thread) {
    (void)task;
    (void)thread;
    ((probe *)context)->family->peak_flops(FLOPS_ROUNDS);
}

static double best_tasks_per_s(an_pool *pool, size_t tasks, an_task_fn run, probe *with) {
    double least = INFINITY;
    for (int i = 0; i < TRIES; i++) {
        double start = an_now();
        an_pool_run(pool, tasks, run, with);
        least = fmin(least, an_now() - start);
    }
    return (double)tasks / least;
}

an_code an_roofline_measure(int threads, bool integer, an_roofline *out, an_error *error) {
    probe with;
    an_pool *pool;
    AN_TRY(an_cpu_kernels(&with.kernels, error));
    AN_TRY(an_pool_new(threads ? threads : an_machine_threads(), &pool, error));
    size_t chunks = an_min(CHUNKS, an_machine_memory() / 4 / CHUNK);
    with.family = integer ? with.kernels->integer : with.kernels->pairs;
    with.memory = an_pages_alloc(chunks * CHUNK, true);
    if (with.memory) {
        an_pool_run(pool, chunks, fill_task, &with);
        out->bytes_per_s = CHUNK * best_tasks_per_s(pool, chunks, read_task, &with);
        out->ops_per_s = with.family->peak_flops(FLOPS_ROUNDS) *
                         best_tasks_per_s(pool, FLOPS_TASKS_A_THREAD * (size_t)an_pool_size(pool), flops_task, &with);
    }
    an_pages_free(with.memory, chunks * CHUNK);
    an_pool_free(pool);
    return with.memory ? ANNEAL_OK : an_no_memory(error);
}
