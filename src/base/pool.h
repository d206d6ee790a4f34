/* pool.h: runs numbered tasks on a fixed set of threads. */
#pragma once

#include "base/error.h"

enum { AN_MAX_THREADS = 256 };

typedef struct an_pool an_pool;
/* `thread` is below the pool's size, and no two running tasks share it, so it can index scratch memory. */
typedef void (*an_task_fn)(void *context, size_t task, int thread);

/* `threads` counts the caller of an_pool_run, which works too. */
an_code an_pool_new(int threads, an_pool **out, an_error *error);
void an_pool_free(an_pool *pool);
int an_pool_size(const an_pool *pool);

/* Runs tasks 0 to count - 1 and returns when all have ended. One caller at a time. Thread t begins at task
 * count * t / size and works upward, so neighbouring tasks can stream through memory. It allocates nothing. */
void an_pool_run(an_pool *pool, size_t count, an_task_fn run, void *context);
