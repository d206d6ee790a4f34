#include "server/http/connections.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/assert.h"
#include "base/clock.h"

static const double SLOWEST_BYTES_PER_SECOND = 8192;
static const double SECONDS_BETWEEN_CHECKS = 0.1;
/* A connection that is less than this behind counts as prompt. */
static const double PROMPT_SECONDS = 0.1;
/* The rest of a body may take this long past its deadline, so that a quick client gets the usual answer. */
static const double GRACE_SECONDS = 0.5;

typedef enum { IDLE, RECEIVING, ANSWERING, CLOSED } stage;

struct an_http_connection {
    an_http_connections *all;
    an_http_connection *next, **link;
    int socket;
    stage stage;
    double behind_since; /* when it began to keep the server waiting; each byte of a body moves this on */
    double deadline;
};

struct an_http_connections {
    size_t limit;
    double idle_timeout;
    pthread_t thread;
    pthread_mutex_t lock; /* over all below, and every connection */
    pthread_cond_t wake;
    an_http_connection *first;
    size_t count; /* of those that are not closed */
    bool closing;
};

/* ---- With the lock held ---- */

/* The library cannot answer in the middle of a body, and has written nothing yet, so the reply goes straight to the
 * socket. Shutting that wakes the connection's thread. */
static void close_with(an_http_connection *c, const char *status, const char *code, const char *message) {
    AN_ASSERT(c->stage == IDLE || c->stage == RECEIVING);
    char answer[400];
    int length = snprintf(answer, sizeof answer,
                          "HTTP/1.1 %s\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
                          "{\"error\":{\"message\":\"%s\",\"type\":\"server_error\",\"param\":null,\"code\":\"%s\"}}",
                          status, message, code);
    if (c->stage == RECEIVING) (void)send(c->socket, answer, (size_t)length, MSG_DONTWAIT);
    (void)shutdown(c->socket, SHUT_RDWR);
    c->stage = CLOSED;
    c->all->count--;
}

static void close_as_slow(an_http_connection *c) {
    close_with(c, "408 Request Timeout", "too_slow", "the request's body came too slowly");
}

static bool is_awaited(const an_http_connection *c) { return c->stage == IDLE || c->stage == RECEIVING; }

/* It chooses among the connections, at stage `least` or later, that have kept the server waiting `since` then. */
static an_http_connection *furthest_behind(const an_http_connections *all, const an_http_connection *spared,
                                           stage least, double since) {
    an_http_connection *worst = NULL;
    for (an_http_connection *c = all->first; c; c = c->next) {
        if (c == spared || !is_awaited(c) || c->stage < least || c->behind_since > since) continue;
        if (!worst || c->behind_since < worst->behind_since) worst = c;
    }
    return worst;
}

/* A slow body is closed before a connection that is only kept alive, which its client may be about to use. When the
 * spare connections run low, even a prompt one is closed, or the library would turn everybody away. */
static bool make_room(an_http_connections *all, const an_http_connection *spared) {
    while (all->count > all->limit) {
        double since = an_now() - PROMPT_SECONDS;
        an_http_connection *c = furthest_behind(all, spared, RECEIVING, since);
        if (!c) c = furthest_behind(all, spared, IDLE, since);
        if (!c && all->count > all->limit + AN_HTTP_SPARE_CONNECTIONS / 2)
            c = furthest_behind(all, spared, IDLE, INFINITY);
        if (!c) return false;
        close_as_slow(c);
    }
    return true;
}

static void close_overdue(an_http_connections *all) {
    double now = an_now();
    for (an_http_connection *c = all->first; c; c = c->next) {
        if (c->stage == RECEIVING && now > c->deadline + GRACE_SECONDS)
            close_with(c, "504 Gateway Timeout", "deadline_passed", "the deadline passed");
        else if (is_awaited(c) && now > c->behind_since + all->idle_timeout)
            close_as_slow(c);
    }
    (void)make_room(all, NULL);
}

static void *monitor(void *user) {
    an_http_connections *all = user;
    pthread_mutex_lock(&all->lock);
    while (!all->closing) {
        close_overdue(all);
        if (all->first)
            an_wait(&all->wake, &all->lock, SECONDS_BETWEEN_CHECKS);
        else
            pthread_cond_wait(&all->wake, &all->lock);
    }
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

/* ---- Interface ---- */

an_code an_http_connections_new(const an_server_settings *settings, an_http_connections **out, an_error *error) {
    *out = NULL;
    an_http_connections *all = malloc(sizeof *all);
    if (!all) return an_no_memory(error);
    *all = (an_http_connections){.limit = (size_t)settings->max_connections,
                                 .idle_timeout = settings->idle_timeout,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .wake = PTHREAD_COND_INITIALIZER};
    int failure = pthread_create(&all->thread, NULL, monitor, all);
    if (failure) {
        free(all);
        return an_fail_errno(error, failure, "cannot start a thread");
    }
    *out = all;
    return ANNEAL_OK;
}

void an_http_connections_free(an_http_connections *all) {
    if (!all) return;
    pthread_mutex_lock(&all->lock);
    AN_ASSERT(!all->first);
    all->closing = true;
    pthread_cond_signal(&all->wake);
    pthread_mutex_unlock(&all->lock);
    pthread_join(all->thread, NULL);
    pthread_cond_destroy(&all->wake);
    pthread_mutex_destroy(&all->lock);
    free(all);
}

an_http_connection *an_http_connection_add(an_http_connections *all, int socket) {
    an_http_connection *c = malloc(sizeof *c);
    if (!c) return NULL;
    pthread_mutex_lock(&all->lock);
    *c = (an_http_connection){.all = all,
                              .next = all->first,
                              .link = &all->first,
                              .socket = socket,
                              .stage = IDLE,
                              .behind_since = an_now(),
                              .deadline = INFINITY};
    if (c->next)
        c->next->link = &c->next;
    else
        pthread_cond_signal(&all->wake);
    all->first = c;
    all->count++;
    (void)make_room(all, c);
    pthread_mutex_unlock(&all->lock);
    return c;
}

void an_http_connection_remove(an_http_connection *c) {
    if (!c) return;
    pthread_mutex_lock(&c->all->lock);
    *c->link = c->next;
    if (c->next) c->next->link = c->link;
    if (c->stage != CLOSED) c->all->count--;
    pthread_mutex_unlock(&c->all->lock);
    free(c);
}

/* With the lock held. */
static bool set_stage(an_http_connection *c, stage next) {
    if (c->stage == CLOSED) return false;
    c->stage = next;
    c->behind_since = an_now();
    return true;
}

static size_t count_at(const an_http_connections *all, stage wanted) {
    size_t count = 0;
    for (const an_http_connection *c = all->first; c; c = c->next)
        if (c->stage == wanted) count++;
    return count;
}

/* An idle connection keeps nobody out. Nor do uploads keep out a small request, since they may yet prove slow. */
static bool is_crowded_out(const an_http_connections *all, bool is_small) {
    return count_at(all, ANSWERING) + (is_small ? 1 : count_at(all, RECEIVING)) > all->limit;
}

bool an_http_connection_begin_request(an_http_connection *c, bool is_small, double deadline) {
    an_http_connections *all = c->all;
    pthread_mutex_lock(&all->lock);
    (void)set_stage(c, RECEIVING);
    c->deadline = deadline;
    bool has_room = make_room(all, c) || !is_crowded_out(all, is_small);
    pthread_mutex_unlock(&all->lock);
    return has_room;
}

void an_http_connection_receive(an_http_connection *c, size_t bytes) {
    pthread_mutex_lock(&c->all->lock);
    c->behind_since = fmin(c->behind_since + (double)bytes / SLOWEST_BYTES_PER_SECOND, an_now());
    pthread_mutex_unlock(&c->all->lock);
}

bool an_http_connection_begin_reply(an_http_connection *c) {
    pthread_mutex_lock(&c->all->lock);
    bool present = set_stage(c, ANSWERING);
    pthread_mutex_unlock(&c->all->lock);
    return present;
}

void an_http_connection_end_reply(an_http_connection *c) {
    pthread_mutex_lock(&c->all->lock);
    (void)set_stage(c, IDLE);
    pthread_mutex_unlock(&c->all->lock);
}
