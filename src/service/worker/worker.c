#include "service/worker/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "backend/remote/handshake.h"
#include "service/core/listen.h"
#include "service/core/service_internal.h"
#include "service/core/thread.h"
#include "service/worker/session.h"

enum { POLL_MS = 50, SHORTEST_SECRET = 16 };

struct an_remote_worker {
    an_service *service;
    an_remote_worker_settings settings;
    an_listener listener;
    pthread_t thread;
    bool accepting;
    atomic_int connections;
};

typedef struct {
    an_remote_worker *worker;
    an_link link;
} connection;

static void *serve(void *context) {
    connection *c = context;
    an_remote_worker *w = c->worker;
    an_session_serve(w->service, &c->link, w->settings.max_frame);
    an_link_close(&c->link);
    free(c);
    atomic_fetch_sub(&w->connections, 1);
    return NULL;
}

static void welcome(an_remote_worker *w, int socket) {
    an_link link = {.timeout_s = 1};
    an_link_adopt(&link, socket);
    int others = atomic_fetch_add(&w->connections, 1);
    connection *c = others < w->settings.max_connections ? malloc(sizeof *c) : NULL;
    if (c) *c = (connection){w, link};
    if (c && an_thread_start(NULL, serve, c)) return;
    (void)an_link_say(&link, json_pack("{s:s}", "message", "the worker has as many connections as it may"), NULL);
    an_link_close(&link);
    free(c);
    atomic_fetch_sub(&w->connections, 1);
}

static void *accept_all(void *worker) {
    an_remote_worker *w = worker;
    while (!atomic_load(&w->service->stopping)) {
        if (poll(&(struct pollfd){w->listener.socket, POLLIN, 0}, 1, POLL_MS) <= 0) continue;
        int socket = accept(w->listener.socket, NULL, NULL);
        if (socket >= 0)
            welcome(w, socket);
        else
            (void)poll(NULL, 0, POLL_MS); /* out of descriptors, perhaps */
    }
    return NULL;
}

an_code an_remote_worker_start(an_service *service, const an_remote_worker_settings *settings, an_remote_worker **out,
                               an_error *error) {
    an_remote_worker *w = malloc(sizeof *w);
    *out = w;
    if (!w) return an_no_memory(error);
    *w = (an_remote_worker){service, *settings, .listener.socket = -1};
    an_link_address address;
    const char *rest = an_link_read_address(settings->listen, &address);
    if (!rest || *rest)
        return an_fail(error, ANNEAL_INVALID, "--listen is '%.100s', expected HOST:PORT", settings->listen);
    AN_TRY(an_listen(address.host, (int32_t)strtol(address.port, NULL, 10), settings->max_connections, &w->listener,
                     error));
    if (!w->listener.loopback && strlen(an_handshake_secret()) < SHORTEST_SECRET)
        return an_fail(error, ANNEAL_INVALID,
                       "to listen beyond loopback, set ANNEAL_WORKER_SECRET to at least %d random characters",
                       SHORTEST_SECRET);
    (void)fcntl(w->listener.socket, F_SETFL, O_NONBLOCK);
    w->accepting = an_thread_start(&w->thread, accept_all, w);
    return w->accepting ? ANNEAL_OK : an_fail(error, ANNEAL_NO_MEMORY, "cannot start a thread");
}

const char *an_remote_worker_address(const an_remote_worker *w) { return w->listener.address; }

void an_remote_worker_free(an_remote_worker *w) {
    if (!w) return;
    an_service_stop(w->service);
    if (w->accepting) pthread_join(w->thread, NULL);
    if (w->listener.socket >= 0) close(w->listener.socket);
    while (atomic_load(&w->connections)) (void)poll(NULL, 0, 10);
    free(w);
}
