#include "cli/daemon/shutdown.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"

static const double GRACE_S = 2, FLUSH_S = 5;
enum { LAST_SIGNAL = 3, TICK_MS = 20 };

typedef enum { SERVING, DRAINING, DRAINED } stage;

/* The pipe is never closed, since a handler may run at any time. */
static int wake[2];
static atomic_int signal_count;
static double drain_time;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for what follows */
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static stage reached;
static an_telemetry *unflushed;
static double spared_until;

static void on_signal(int number) {
    (void)number;
    int count = atomic_fetch_add(&signal_count, 1) + 1;
    if (count >= LAST_SIGNAL) _exit(0);
    int saved = errno;
    while (write(wake[1], "", 1) < 0 && errno == EINTR) continue;
    errno = saved;
}

static void reach(stage next) {
    pthread_mutex_lock(&lock);
    reached = next;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

/* It bypasses stdio, whose lock a thread that hangs may hold, and writes only if that cannot block. */
static void report_forced_exit(void) {
    static const char line[] = "anneal: some work did not stop in time, and ends with the process\n";
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) <= 0) return;
    ssize_t written = write(STDERR_FILENO, line, sizeof line - 1);
    (void)written; /* there is nowhere else to say it */
}

static void *keep_time(void *unused) {
    while (!atomic_load(&signal_count)) (void)poll(&(struct pollfd){.fd = wake[0], .events = POLLIN}, 1, -1);
    reach(DRAINING);
    double drain_until = an_now() + drain_time;
    while (atomic_load(&signal_count) < 2 && an_now() < drain_until) (void)poll(NULL, 0, TICK_MS);
    reach(DRAINED);
    double until = an_now() + GRACE_S;
    pthread_mutex_lock(&lock);
    while (an_now() < fmax(until, spared_until)) an_wait(&changed, &lock, TICK_MS / 1000.0);
    report_forced_exit();
    if (unflushed) (void)an_telemetry_flush(unflushed, true);
    _exit(0);
    return unused;
}

an_code an_shutdown_watch(double drain_s, an_error *error) {
    if (pipe(wake) != 0 || fcntl(wake[0], F_SETFD, FD_CLOEXEC) != 0 || fcntl(wake[1], F_SETFD, FD_CLOEXEC) != 0)
        return an_fail_errno(error, errno, "cannot watch for signals");
    drain_time = drain_s;
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, keep_time, NULL);
    if (failure) return an_fail_errno(error, failure, "cannot watch for signals");
    pthread_detach(thread);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    return ANNEAL_OK;
}

void an_shutdown_set_telemetry(an_telemetry *telemetry) {
    pthread_mutex_lock(&lock);
    unflushed = telemetry;
    if (!telemetry) spared_until = an_now() + FLUSH_S + GRACE_S;
    pthread_mutex_unlock(&lock);
}

static bool await_stage(stage wanted, double seconds) {
    pthread_mutex_lock(&lock);
    if (reached < wanted) an_wait(&changed, &lock, seconds);
    bool there = reached >= wanted;
    pthread_mutex_unlock(&lock);
    return there;
}

bool an_shutdown_drain_begins(double seconds) { return await_stage(DRAINING, seconds); }
bool an_shutdown_drain_ends(double seconds) { return await_stage(DRAINED, seconds); }
