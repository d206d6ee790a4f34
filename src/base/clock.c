#include "base/clock.h"

#include <math.h>
#include <stdlib.h>

void an_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long nanoseconds = until.tv_nsec + (long)(fmax(seconds, 0) * 1e9);
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    (void)pthread_cond_timedwait(condition, lock, &until);
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

void an_sort_times(double *seconds, size_t count) { qsort(seconds, count, sizeof *seconds, ascending); }
