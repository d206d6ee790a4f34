#include "service/models/deadline_monitor.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"

static const double SECONDS_BETWEEN_ROUNDS = 0.025;

struct an_deadline_monitor {
    pthread_mutex_t lock; /* over the fields below, and all that is in the list */
    pthread_cond_t wake;
    pthread_t thread;
    bool started, leaving;
    an_monitored *list;
};

static void cancel_if_unwanted(an_monitored *m) {
    bool was_cancelled = m->call.failure.error.code != ANNEAL_OK;
    if (was_cancelled || an_call_check(&m->call) == ANNEAL_OK) return;
    for (size_t i = 0; i < m->count; i++) anneal_stream_cancel(m->streams[i]);
}

static void *run(void *user) {
    an_deadline_monitor *monitor = user;
    pthread_mutex_lock(&monitor->lock);
    while (!monitor->leaving) {
        for (an_monitored *m = monitor->list; m; m = m->next) cancel_if_unwanted(m);
        if (monitor->list)
            an_wait(&monitor->wake, &monitor->lock, SECONDS_BETWEEN_ROUNDS);
        else
            pthread_cond_wait(&monitor->wake, &monitor->lock);
    }
    pthread_mutex_unlock(&monitor->lock);
    return NULL;
}

an_code an_deadline_monitor_new(an_deadline_monitor **out, an_error *error) {
    *out = malloc(sizeof **out);
    if (!*out) return an_no_memory(error);
    **out = (an_deadline_monitor){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    return ANNEAL_OK;
}

void an_deadline_monitor_free(an_deadline_monitor *monitor) {
    if (!monitor) return;
    pthread_mutex_lock(&monitor->lock);
    AN_ASSERT(!monitor->list);
    monitor->leaving = true;
    pthread_cond_signal(&monitor->wake);
    pthread_mutex_unlock(&monitor->lock);
    if (monitor->started) pthread_join(monitor->thread, NULL);
    pthread_cond_destroy(&monitor->wake);
    pthread_mutex_destroy(&monitor->lock);
    free(monitor);
}

an_code an_deadline_monitor_add(an_deadline_monitor *monitor, an_monitored *monitored, an_error *error) {
    pthread_mutex_lock(&monitor->lock);
    int failure = monitor->started ? 0 : pthread_create(&monitor->thread, NULL, run, monitor);
    if (!failure) {
        if (!monitor->list) pthread_cond_signal(&monitor->wake);
        monitor->started = true;
        monitored->next = monitor->list;
        monitor->list = monitored;
    }
    pthread_mutex_unlock(&monitor->lock);
    return failure ? an_fail_errno(error, failure, "cannot start a thread") : ANNEAL_OK;
}

void an_deadline_monitor_remove(an_deadline_monitor *monitor, an_monitored *monitored) {
    pthread_mutex_lock(&monitor->lock);
    an_monitored **link = &monitor->list;
    while (*link && *link != monitored) link = &(*link)->next;
    if (*link) *link = monitored->next;
    pthread_mutex_unlock(&monitor->lock);
}

anneal_stream *an_deadline_monitor_take_stream(an_deadline_monitor *monitor, an_monitored *monitored, size_t index,
                                               an_failure *why) {
    AN_ASSERT(index < monitored->count);
    pthread_mutex_lock(&monitor->lock);
    anneal_stream *stream = monitored->streams[index];
    monitored->streams[index] = NULL;
    *why = monitored->call.failure;
    pthread_mutex_unlock(&monitor->lock);
    return stream;
}
