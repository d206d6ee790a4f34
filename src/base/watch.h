/* watch.h: how long work learns that nobody wants it any more.
 *
 * Loops count the work that they do, in elements moved. After every AN_WATCH_INTERVAL of it, the thread that began the
 * work asks its caller, and other threads read the answer. A loop that stops leaves its results undefined, so whoever
 * began the work must end with an_watch_result. */
#pragma once

#include <stdatomic.h>

#include "base/memory.h"

/* This much work takes from tens of microseconds to, if every element misses the cache, tens of milliseconds. */
enum { AN_WATCH_INTERVAL = 1 << 18 };
/* The elements of one loop that run without counting. */
enum { AN_STRETCH = 1 << 14 };

/* Start from {.interrupted, .user}. */
typedef struct an_watch {
    bool (*interrupted)(void *user); /* may be NULL; once it has said true, it is not asked again */
    void *user;
    size_t task_work; /* what each task of a pool counts for, beside what it counts itself */
    size_t work;      /* since the caller was last asked */
    char apart[128];  /* so that counting does not take the cache line that the other threads read */
    atomic_bool stopped;
} an_watch;

/* A watch, which may be NULL, as one thread sees it. Thread 0 is the one that began the work. */
typedef struct {
    an_watch *watch;
    int thread;
} an_pace;

/* Makes a watch ready for other work. */
static inline void an_watch_start(an_watch *watch, bool (*interrupted)(void *user), void *user) {
    watch->interrupted = interrupted;
    watch->user = user;
    watch->work = 0;
    if (atomic_load_explicit(&watch->stopped, memory_order_relaxed)) atomic_store(&watch->stopped, false);
}

static inline bool an_has_stopped(const an_watch *watch) {
    return watch && atomic_load_explicit(&watch->stopped, memory_order_relaxed);
}

/* Asks at once whether to stop. Only on thread 0. */
static inline bool an_watch_poll(an_watch *watch) {
    if (!watch) return false;
    watch->work = 0;
    if (an_has_stopped(watch)) return true;
    if (!watch->interrupted || !watch->interrupted(watch->user)) return false;
    atomic_store_explicit(&watch->stopped, true, memory_order_relaxed);
    return true;
}

/* The same as an `interrupted` callback, so that inner work can stop when this watch does. */
static inline bool an_watch_poll_callback(void *watch) { return an_watch_poll(watch); }

/* Counts some work, and says whether to stop. */
static inline __attribute__((always_inline)) bool an_stops_after(an_pace pace, size_t work) {
    if (!pace.watch) return false;
    if (pace.thread == 0) {
        pace.watch->work += work;
        if (__builtin_expect(pace.watch->work >= AN_WATCH_INTERVAL, 0)) return an_watch_poll(pace.watch);
    }
    return an_has_stopped(pace.watch);
}

/* These two cut one long loop. A short one counts nothing, so the loop around it must.
 *
 * Whether to stop at element `at`, for a loop whose step divides AN_STRETCH. */
static inline __attribute__((always_inline)) bool an_stops_at(an_pace pace, size_t at) {
    return pace.watch && __builtin_expect(at % AN_STRETCH == 0, 0) && at && an_stops_after(pace, AN_STRETCH);
}
/* How many of `count` elements to take next, from `at`: 0 at the end, or to stop. */
static inline size_t an_stretch(an_pace pace, size_t at, size_t count) {
    return at && at < count && an_stops_after(pace, AN_STRETCH) ? 0 : an_min(count - at, AN_STRETCH);
}

/* memcpy, unless it is stopped. */
static inline void an_copy_bytes(an_pace pace, void *to, const void *from, size_t size) {
    enum { PIECE = 1 << 20 };
    for (size_t at = 0; at < size && !an_stops_after(pace, an_min(size - at, PIECE) / 4); at += PIECE)
        memcpy((char *)to + at, (const char *)from + at, an_min(size - at, PIECE));
}

/* ANNEAL_CANCELLED if the work has stopped, since `code` may then come from undefined results. Otherwise `code`. */
static inline an_code an_watch_result(const an_watch *watch, an_code code, an_error *error) {
    return an_has_stopped(watch) ? an_fail(error, ANNEAL_CANCELLED, "the work was cancelled") : code;
}
