/* pool.h: runs numbered tasks on the process's one set of threads. */
#pragma once

#include "base/watch.h"

enum { AN_MAX_THREADS = 256 };

/* One user's share of the threads. They number one less than the largest share so far, and end with the last share. */
typedef struct an_pool an_pool;
/* `thread` is below the share's size, and no two running tasks of a run have the same, so it can index scratch memory.
 * The caller of an_pool_run is 0. */
typedef void (*an_task_fn)(void *context, size_t task, int thread);

/* `threads` is the most that work on one run. It counts the caller of an_pool_run, which works too. */
an_code an_pool_new(int threads, an_pool **out, an_error *error);
void an_pool_free(an_pool *pool);
int an_pool_size(const an_pool *pool);

/* The share's own watch, which asks nobody until its user starts it. */
an_watch *an_pool_watch(an_pool *pool);

/* Runs tasks 0 to count - 1 and returns when all have ended; once the watch has stopped, no more begin. Each share has
 * one caller at a time, and none waits for another's run. Thread t begins at task count * t / size and works upward, so
 * neighbouring tasks can stream through memory. It allocates nothing. */
void an_pool_run(an_pool *pool, size_t count, an_task_fn run, void *context);
