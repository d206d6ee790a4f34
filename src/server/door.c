#include "server/door.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"

static const double SLOWEST_BYTES_PER_SECOND = 8192;
static const double SECONDS_BETWEEN_ROUNDS = 0.1;
/* A connection that is less behind than this is as prompt as any. */
static const double PROMPT_SECONDS = 0.1;
/* For the rest of a body whose deadline has passed, so that a quick client gets the usual answer. */
static const double GRACE_SECONDS = 0.5;

typedef enum { RESTING, RECEIVING, SERVED, DISMISSED } stage;

struct an_visitor {
    an_door *door;
    an_visitor *next, **link;
    int socket;
    stage stage;
    double behind_since; /* it has kept the server waiting since then, after what its bytes have earned */
    double deadline;
};

struct an_door {
    size_t limit;
    double patience;
    pthread_t thread;
    pthread_mutex_t lock; /* over all below, and the visitors */
    pthread_cond_t wake;
    an_visitor *visitors;
    size_t count; /* of those that are not dismissed */
    bool closing;
};

/* ---- With the lock held ---- */

/* The library cannot answer in the middle of a body, and has written nothing yet. Shutting the socket wakes its thread.
 */
static void dismiss(an_visitor *v, const char *status, const char *code, const char *message) {
    char answer[400];
    int length = snprintf(answer, sizeof answer,
                          "HTTP/1.1 %s\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
                          "{\"error\":{\"message\":\"%s\",\"type\":\"server_error\",\"param\":null,\"code\":\"%s\"}}",
                          status, message, code);
    if (v->stage == RECEIVING) (void)send(v->socket, answer, (size_t)length, MSG_DONTWAIT);
    (void)shutdown(v->socket, SHUT_RDWR);
    v->stage = DISMISSED;
    v->door->count--;
}

static void dismiss_as_slow(an_visitor *v) {
    dismiss(v, "408 Request Timeout", "too_slow", "the request's body came too slowly");
}

static bool is_awaited(const an_visitor *v) { return v->stage == RESTING || v->stage == RECEIVING; }

/* Of those at this stage or a later one that keep the server waiting, and have done so `since` then. */
static an_visitor *furthest_behind(const an_door *door, const an_visitor *spared, stage least, double since) {
    an_visitor *worst = NULL;
    for (an_visitor *v = door->visitors; v; v = v->next) {
        if (v == spared || !is_awaited(v) || v->stage < least || v->behind_since > since) continue;
        if (!worst || v->behind_since < worst->behind_since) worst = v;
    }
    return worst;
}

/* A slow body goes before a connection that is only kept alive, which its client may be about to use. When the spare
 * connections run low, even a prompt one goes, or the library would turn everybody away. */
static bool make_room(an_door *door, const an_visitor *spared) {
    while (door->count > door->limit) {
        double since = an_now() - PROMPT_SECONDS;
        an_visitor *v = furthest_behind(door, spared, RECEIVING, since);
        if (!v) v = furthest_behind(door, spared, RESTING, since);
        if (!v && door->count > door->limit + AN_SPARE_CONNECTIONS / 2)
            v = furthest_behind(door, spared, RESTING, INFINITY);
        if (!v) return false;
        dismiss_as_slow(v);
    }
    return true;
}

static void make_round(an_door *door) {
    double now = an_now();
    for (an_visitor *v = door->visitors; v; v = v->next) {
        if (v->stage == RECEIVING && now > v->deadline + GRACE_SECONDS)
            dismiss(v, "504 Gateway Timeout", "deadline_passed", "the deadline passed");
        else if (is_awaited(v) && now > v->behind_since + door->patience)
            dismiss_as_slow(v);
    }
    (void)make_room(door, NULL);
}

static void *keep_door(void *user) {
    an_door *door = user;
    pthread_mutex_lock(&door->lock);
    while (!door->closing) {
        make_round(door);
        if (door->visitors)
            an_wait(&door->wake, &door->lock, SECONDS_BETWEEN_ROUNDS);
        else
            pthread_cond_wait(&door->wake, &door->lock);
    }
    pthread_mutex_unlock(&door->lock);
    return NULL;
}

/* ---- Interface ---- */

an_code an_door_new(const an_server_settings *settings, an_door **out, an_error *error) {
    an_door *door = *out = malloc(sizeof *door);
    if (!door) return an_no_memory(error);
    *door = (an_door){.limit = (size_t)settings->max_connections,
                      .patience = settings->idle_timeout,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .wake = PTHREAD_COND_INITIALIZER};
    int failure = pthread_create(&door->thread, NULL, keep_door, door);
    if (!failure) return ANNEAL_OK;
    free(door);
    *out = NULL;
    return an_fail_errno(error, failure, "cannot start a thread");
}

void an_door_free(an_door *door) {
    if (!door) return;
    pthread_mutex_lock(&door->lock);
    door->closing = true;
    pthread_cond_signal(&door->wake);
    pthread_mutex_unlock(&door->lock);
    pthread_join(door->thread, NULL);
    pthread_cond_destroy(&door->wake);
    pthread_mutex_destroy(&door->lock);
    free(door);
}

an_visitor *an_visitor_arrive(an_door *door, int socket) {
    an_visitor *v = malloc(sizeof *v);
    if (!v) return NULL;
    pthread_mutex_lock(&door->lock);
    *v = (an_visitor){door, door->visitors, &door->visitors, socket, RESTING, an_now(), INFINITY};
    if (v->next)
        v->next->link = &v->next;
    else
        pthread_cond_signal(&door->wake);
    door->visitors = v;
    door->count++;
    (void)make_room(door, v);
    pthread_mutex_unlock(&door->lock);
    return v;
}

void an_visitor_depart(an_visitor *v) {
    if (!v) return;
    pthread_mutex_lock(&v->door->lock);
    *v->link = v->next;
    if (v->next) v->next->link = v->link;
    v->door->count -= v->stage != DISMISSED;
    pthread_mutex_unlock(&v->door->lock);
    free(v);
}

/* With the lock held. */
static bool move_on(an_visitor *v, stage next) {
    if (v->stage == DISMISSED) return false;
    v->stage = next;
    v->behind_since = an_now();
    return true;
}

static size_t count_at(const an_door *door, stage wanted) {
    size_t count = 0;
    for (const an_visitor *v = door->visitors; v; v = v->next) count += v->stage == wanted;
    return count;
}

/* A connection at rest keeps nobody out. Nor do uploads keep out a small request, since they may yet prove slow. */
static bool is_crowded_out(const an_door *door, bool is_small) {
    return count_at(door, SERVED) + (is_small ? 1 : count_at(door, RECEIVING)) > door->limit;
}

bool an_visitor_begin(an_visitor *v, bool is_small, double deadline) {
    an_door *door = v->door;
    pthread_mutex_lock(&door->lock);
    (void)move_on(v, RECEIVING);
    v->deadline = deadline;
    bool has_room = make_room(door, v) || !is_crowded_out(door, is_small);
    pthread_mutex_unlock(&door->lock);
    return has_room;
}

void an_visitor_receive(an_visitor *v, size_t bytes) {
    pthread_mutex_lock(&v->door->lock);
    v->behind_since = fmin(v->behind_since + (double)bytes / SLOWEST_BYTES_PER_SECOND, an_now());
    pthread_mutex_unlock(&v->door->lock);
}

bool an_visitor_serve(an_visitor *v) {
    pthread_mutex_lock(&v->door->lock);
    bool present = move_on(v, SERVED);
    pthread_mutex_unlock(&v->door->lock);
    return present;
}

void an_visitor_rest(an_visitor *v) {
    pthread_mutex_lock(&v->door->lock);
    (void)move_on(v, RESTING);
    pthread_mutex_unlock(&v->door->lock);
}
