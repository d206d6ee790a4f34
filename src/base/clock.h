/* clock.h: measuring time, and waiting for a limited time. */
#pragma once

#include <pthread.h>
#include <time.h>

/* Seconds on a clock that never steps. */
static inline double an_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Waits on the condition, with the lock held. macOS times such a wait by a clock that can step, so keep it short, and
 * ask an_now how long it really was. */
void an_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds);
/* Sorts them, shortest first. */
void an_sort_times(double *seconds, size_t count);
