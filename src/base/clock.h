#pragma once

#include <pthread.h>
#include <time.h>

/* Seconds on a clock that never steps. */
static inline double an_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* With the lock held. macOS has no monotonic condition variables, so keep waits short, and let an_now judge the time.
 */
void an_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds);
/* Shortest first. */
void an_sort_times(double *seconds, size_t count);
