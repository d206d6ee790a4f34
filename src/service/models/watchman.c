/* watchman.c: a thread that cancels the generations whose deadline has passed, or whose client has left. */
#include "base/clock.h"
#include "service/models/inside.h"

static const double SECONDS_BETWEEN_ROUNDS = 0.025;

static void *keep_watch(void *user) {
    an_watchman *watchman = user;
    pthread_mutex_lock(&watchman->lock);
    while (!watchman->leaving) {
        for (an_watched *w = watchman->list; w; w = w->next)
            if (w->call.failure.error.code == ANNEAL_OK && an_call_check(&w->call) != ANNEAL_OK)
                for (size_t i = 0; i < w->count; i++) anneal_stream_cancel(w->streams[i]);
        if (watchman->list)
            an_wait(&watchman->wake, &watchman->lock, SECONDS_BETWEEN_ROUNDS);
        else
            pthread_cond_wait(&watchman->wake, &watchman->lock);
    }
    pthread_mutex_unlock(&watchman->lock);
    return NULL;
}

an_code an_watch_over(an_watchman *watchman, an_watched *watched, an_error *error) {
    pthread_mutex_lock(&watchman->lock);
    int failure = watchman->started ? 0 : pthread_create(&watchman->thread, NULL, keep_watch, watchman);
    if (!failure) {
        if (!watchman->list) pthread_cond_signal(&watchman->wake);
        watchman->started = true;
        watched->next = watchman->list;
        watchman->list = watched;
    }
    pthread_mutex_unlock(&watchman->lock);
    return failure ? an_fail_errno(error, failure, "cannot start a thread") : ANNEAL_OK;
}

void an_stop_watching(an_watchman *watchman, an_watched *watched) {
    pthread_mutex_lock(&watchman->lock);
    an_watched **link = &watchman->list;
    while (*link && *link != watched) link = &(*link)->next;
    if (*link) *link = watched->next;
    pthread_mutex_unlock(&watchman->lock);
}

void an_watchman_end(an_watchman *watchman) {
    pthread_mutex_lock(&watchman->lock);
    watchman->leaving = true;
    pthread_cond_signal(&watchman->wake);
    pthread_mutex_unlock(&watchman->lock);
    if (watchman->started) pthread_join(watchman->thread, NULL);
    pthread_cond_destroy(&watchman->wake);
    pthread_mutex_destroy(&watchman->lock);
}
