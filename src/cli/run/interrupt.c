/* interrupt.c: a signal handler may not call anneal_cancel, which takes a lock, so it wakes a thread through a pipe.
 * Checking a flag between tokens would not do: a long prompt would hold Ctrl-C up until its first token. */
#include "cli/run/interrupt.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"

enum { CANCEL = 'c', STOP = 's' };
/* A reply that has not stopped by then waits for a device that hangs, and another Ctrl-C ends the program. */
enum { PATIENCE_MS = 1000 };

/* The pipe is never closed, since a handler on another thread may still be about to write to it. */
static int wake[2] = {-1, -1};
static atomic_bool seen;
static atomic_llong seen_ms;
static pthread_t watcher;
static struct sigaction before;

static void send_order(char order) {
    while (write(wake[1], &order, 1) < 0 && errno == EINTR) continue;
}

static void on_signal(int number) {
    int saved = errno;
    long long now_ms = (long long)(an_now() * 1000);
    if (!atomic_exchange(&seen, true)) {
        atomic_store(&seen_ms, now_ms);
    } else if (now_ms - atomic_load(&seen_ms) >= PATIENCE_MS) {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    }
    send_order(CANCEL);
    errno = saved;
}

static void *watch(void *model) {
    for (;;) {
        char order = STOP;
        if (read(wake[0], &order, 1) < 0 && errno == EINTR) continue;
        if (order == STOP) return NULL;
        if (atomic_load(&seen)) anneal_cancel(model);
    }
}

an_code an_interrupt_watch(anneal_model *model, an_error *error) {
    if (wake[0] < 0 && pipe(wake) != 0) return an_fail_errno(error, errno, "cannot watch for Ctrl-C");
    atomic_store(&seen, false);
    int failure = pthread_create(&watcher, NULL, watch, model);
    if (failure) return an_fail_errno(error, failure, "cannot watch for Ctrl-C");
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, NULL, &before);
    /* A shell starts background jobs with Ctrl-C ignored, and that should hold. */
    if (before.sa_handler != SIG_IGN) sigaction(SIGINT, &action, NULL);
    return ANNEAL_OK;
}

void an_interrupt_stop(void) {
    sigaction(SIGINT, &before, NULL);
    send_order(STOP);
    pthread_join(watcher, NULL);
}

bool an_interrupt_seen(void) { return atomic_load(&seen); }
