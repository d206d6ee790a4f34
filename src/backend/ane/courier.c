#include "backend/ane/courier.h"

#include <pthread.h>
#include <signal.h>

#include "base/clock.h"

enum { IDLE_SECONDS = 2 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t queued, finished;
    an_errand *first, *last;
    uint64_t queued_count, finished_count;
    bool alive, busy;
    double began, allowed; /* of the errand under way */
} courier = {
    .lock = PTHREAD_MUTEX_INITIALIZER, .queued = PTHREAD_COND_INITIALIZER, .finished = PTHREAD_COND_INITIALIZER};

static void wait_briefly(pthread_cond_t *condition) { an_wait(condition, &courier.lock, 0.1); }

static void *serve(void *unused) {
    pthread_mutex_lock(&courier.lock);
    for (double idle_since = an_now(); courier.first || an_now() - idle_since < IDLE_SECONDS;) {
        if (!courier.first) {
            wait_briefly(&courier.queued);
            continue;
        }
        an_errand errand = *courier.first;
        courier.first = errand.next;
        courier.busy = true;
        courier.began = an_now();
        courier.allowed = errand.seconds;
        pthread_mutex_unlock(&courier.lock);
        errand.run(errand.context);
        pthread_mutex_lock(&courier.lock);
        courier.busy = false;
        courier.finished_count++;
        pthread_cond_broadcast(&courier.finished);
        idle_since = an_now();
    }
    courier.alive = false;
    pthread_mutex_unlock(&courier.lock);
    return unused;
}

/* With a main thread's stack, since Apple's compiler runs on it, and with no signals, which are the host's. */
static void start(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, saved;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    courier.alive = pthread_create(&thread, &attributes, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    pthread_attr_destroy(&attributes);
}

static an_code check(an_error *error) {
    if (!courier.busy || an_now() - courier.began <= courier.allowed) return ANNEAL_OK;
    return an_fail(error, ANNEAL_BACKEND, "the Neural Engine has not answered within %d ms, and was given up",
                   (int)(1000 * courier.allowed));
}

an_code an_courier_run(an_errand *errand, an_error *error) {
    pthread_mutex_lock(&courier.lock);
    errand->next = NULL;
    *(courier.first ? &courier.last->next : &courier.first) = errand;
    courier.last = errand;
    uint64_t ticket = ++courier.queued_count;
    if (!courier.alive) start();
    pthread_cond_signal(&courier.queued);
    an_code code =
        courier.alive ? ANNEAL_OK : an_fail(error, ANNEAL_NO_MEMORY, "the system has no room for another thread");
    while (code == ANNEAL_OK && courier.finished_count < ticket && (code = check(error)) == ANNEAL_OK)
        wait_briefly(&courier.finished);
    pthread_mutex_unlock(&courier.lock);
    return code;
}

an_code an_courier_check(an_error *error) {
    pthread_mutex_lock(&courier.lock);
    an_code code = check(error);
    pthread_mutex_unlock(&courier.lock);
    return code;
}
