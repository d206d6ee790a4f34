/* Prints how many allocations compiling made, then how many the steps made. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/types.h>

#include "backend/toy.h"

static atomic_int allocations;

#define COUNTED(type, name, parameters, arguments)                                                                     \
    type __real_##name parameters;                                                                                     \
    type __wrap_##name parameters;                                                                                     \
    type __wrap_##name parameters {                                                                                    \
        allocations++;                                                                                                 \
        return __real_##name arguments;                                                                                \
    }

COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(void, free, (void *old), (old))
COUNTED(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
        (at, size, access, flags, file, offset))
COUNTED(int, munmap, (void *at, size_t size), (at, size))
COUNTED(int, pthread_create, (pthread_t * id, const pthread_attr_t *how, void *(*run)(void *), void *with),
        (id, how, run, with))

int main(void) {
    toy model;
    if (toy_open(&model, (toy_options){.options.threads = 2}, NULL) != ANNEAL_OK) return 1;
    int before = allocations, failures = 0;
    int32_t tokens[200] = {0};
    for (int32_t position = 0; position < 204; position = position ? position + 1 : 200) {
        an_logits asked = {.limit = VOCABULARY, .keep = position % 2};
        an_span span = {.pages = model.pages[0], .position = position, .count = position ? 1 : 200};
        an_step step = {.tokens = tokens, .spans = &span, .span_count = 1, .logits = &asked, .logits_count = 1};
        failures += model.backend->step(model.exec, &step, NULL) != ANNEAL_OK;
    }
    int during = allocations - before;
    printf("%d %d\n", before, during);
    toy_close(&model);
    return failures;
}
