/* drive_fail_schedules.c: random schedules in which the library's allocations fail at random. The linker sends them
 * here. A request may fail, but no reply may be wrong and no block may be lost. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "engine/check.h"
#include "engine/hash_model.h"
#include "engine/traffic.h"

#define WRAPPED(type, name, parameters) type __real_##name parameters, __wrap_##name parameters
typedef void *block;
WRAPPED(block, malloc, (size_t));
WRAPPED(block, calloc, (size_t, size_t));
WRAPPED(block, realloc, (void *, size_t));
WRAPPED(void, free, (void *));
WRAPPED(block, mmap, (void *, size_t, int, int, int, off_t));
WRAPPED(int, munmap, (void *, size_t));
WRAPPED(int, pthread_create, (pthread_t *, const pthread_attr_t *, void *(*)(void *), void *));

static bool may_fail;
static uint64_t allocations;
static long blocks;

static void allow_failures(bool allowed) { may_fail = allowed; }

static bool fails(void) {
    if (!may_fail) return false;
    allocations++;
    if (model_mix(0, allocations) % 150 != 0) return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *memory) {
    if (memory) blocks++;
    return memory;
}

void *__wrap_malloc(size_t size) { return fails() ? NULL : counted(__real_malloc(size)); }
void *__wrap_calloc(size_t count, size_t size) { return fails() ? NULL : counted(__real_calloc(count, size)); }

void *__wrap_realloc(void *memory, size_t size) {
    if (fails()) return NULL;
    return memory ? __real_realloc(memory, size) : counted(__real_malloc(size));
}

void __wrap_free(void *memory) {
    if (memory) blocks--;
    __real_free(memory);
}

/* These three are wrapped in every drive_fail program, and nothing here is about them. */
void *__wrap_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    return __real_mmap(at, size, protection, flags, file, offset);
}

int __wrap_munmap(void *memory, size_t size) { return __real_munmap(memory, size); }

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    return __real_pthread_create(thread, attributes, run, argument);
}

static void test_failed_allocations(void **state) {
    (void)state;
    traffic_tally tally = {0};
    for (uint64_t seed = 0; seed < 140; seed++) {
        long before = blocks;
        traffic_run(1 + (unsigned)(seed % WITH_ALL), seed, allow_failures, &tally);
        assert_int_equal(blocks, before);
    }
    assert_true(tally.failed > 300 && tally.finished > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_failed_allocations)};
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
