/* pipe.h: messages between a front and the worker that has its job, through Pub/Sub, which Redis never writes to disk.
 *
 * Redis drops what is published while nobody listens, and cuts off a listener that falls behind. So each direction is a
 * numbered stream of bytes: a sender stays within a window of what the other side has confirmed, and sends the rest
 * again when it is asked. One thread uses a pipe, and nothing moves unless it calls one of these. */
#pragma once

#include "service/core/random_name.h"
#include "service/core/redis_value.h"

/* Start from {redis, name, peer, turn}. */
typedef struct {
    an_redis *redis;
    an_random_name name; /* of the channel that it listens to: a front's is the job's id */
    an_random_name peer; /* a front learns it from the worker */
    uint64_t turn;       /* counts the job's starts; a front begins again with a worker that has a later turn */
    bool is_front;
    bool is_patient; /* the peer may stop listening for long, as a front does whose client is slow */

    an_redis_subscription subscription;
    int losses;                  /* of the subscription, since anything last got through */
    double losing_since;         /* the first of those */
    double heard_at, ask_at;     /* the last frame, and when to ask for more */
    double unheard_since;        /* nobody has listened since then; or 0 */
    bool asks;                   /* the next frame asks for all that has not come */
    bool closed, ended;          /* `out` has its last message, and `in` has the peer's */
    an_buffer out, in;           /* a front keeps all of `out`, for the next worker */
    uint64_t dropped;            /* bytes that have left the start of `out` */
    uint64_t sent, confirmed;    /* offsets in this side's stream */
    uint64_t received, reported; /* and in the peer's */
    size_t taken;                /* from `in` */
} an_pipe;

/* Subscribes, so that the peer's first frame is not missed. Close the pipe even after a failure. */
an_code an_pipe_open(an_pipe *pipe, an_call *call);
/* If Redis is down, it does not wait for it. Accepts one that was never opened. */
void an_pipe_close(an_pipe *pipe, bool is_down);

/* A message is what is added to `out` between these two. */
size_t an_pipe_begin(an_pipe *pipe);
void an_pipe_end(an_pipe *pipe, size_t begun);

/* Receives and sends what it can. With nothing to send, it waits up to 10 ms for a frame. */
an_code an_pipe_step(an_pipe *pipe, an_call *call);
/* Sends all that it holds, or without `at_once` only a frame's worth or more. It waits while the window is full, and
 * once `closed` is set until the peer has everything. */
an_code an_pipe_flush(an_pipe *pipe, an_call *call, bool at_once);
/* The next message, if it has come whole. It lasts until the next step. The first is aligned for any integer. */
bool an_pipe_take(an_pipe *pipe, an_redis_bytes *out);
