#include "backend/ane/device_thread.h"

#include <pthread.h>
#include <signal.h>

#include "base/assert.h"
#include "base/clock.h"

enum { IDLE_SECONDS = 2 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t queued, finished;
    an_ane_request *first, *last;
    uint64_t queued_count, finished_count;
    bool alive, busy;
    double began, allowed; /* of the request under way */
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .queued = PTHREAD_COND_INITIALIZER, .finished = PTHREAD_COND_INITIALIZER};

static void wait_briefly(pthread_cond_t *condition) { an_wait(condition, &queue.lock, 0.1); }

static void *serve(void *unused) {
    pthread_mutex_lock(&queue.lock);
    double idle_since = an_now();
    while (queue.first || an_now() - idle_since < IDLE_SECONDS) {
        if (!queue.first) {
            wait_briefly(&queue.queued);
            continue;
        }
        an_ane_request request = *queue.first; /* a copy, since running it may free it */

        queue.first = request.next;
        queue.busy = true;
        queue.began = an_now();
        queue.allowed = request.seconds;
        pthread_mutex_unlock(&queue.lock);
        request.run(request.context);
        pthread_mutex_lock(&queue.lock);
        queue.busy = false;
        queue.finished_count++;
        pthread_cond_broadcast(&queue.finished);
        idle_since = an_now();
    }
    queue.alive = false;
    pthread_mutex_unlock(&queue.lock);
    return unused;
}

/* The thread gets a stack as large as a main thread's, since Apple's compiler runs on it. It blocks every signal, since
 * those belong to the host program. */
static void start(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, saved;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    queue.alive = pthread_create(&thread, &attributes, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    pthread_attr_destroy(&attributes);
}

static an_code check(an_error *error) {
    if (!queue.busy || an_now() - queue.began <= queue.allowed) return ANNEAL_OK;
    return an_fail(error, ANNEAL_BACKEND, "the Neural Engine has not answered within %d ms, and was given up",
                   (int)(1000 * queue.allowed));
}

an_code an_ane_thread_run(an_ane_request *request, an_error *error) {
    AN_ASSERT(request->run && request->seconds > 0);
    pthread_mutex_lock(&queue.lock);
    request->next = NULL;
    if (queue.first)
        queue.last->next = request;
    else
        queue.first = request;
    queue.last = request;
    queue.queued_count++;
    uint64_t ticket = queue.queued_count;
    if (!queue.alive) start();
    pthread_cond_signal(&queue.queued);
    an_code code =
        queue.alive ? ANNEAL_OK : an_fail(error, ANNEAL_NO_MEMORY, "the system has no room for another thread");
    while (code == ANNEAL_OK && queue.finished_count < ticket) {
        code = check(error);
        if (code == ANNEAL_OK) wait_briefly(&queue.finished);
    }
    pthread_mutex_unlock(&queue.lock);
    return code;
}

an_code an_ane_thread_check(an_error *error) {
    pthread_mutex_lock(&queue.lock);
    an_code code = check(error);
    pthread_mutex_unlock(&queue.lock);
    return code;
}
