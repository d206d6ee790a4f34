#include "service/fleet/pipe.h"

#include <poll.h>
#include <stdio.h>

#include "base/clock.h"

enum { FRAME_BYTES = 64 << 10, WINDOW_BYTES = 512 << 10, WAIT_MS = 10, QUICK_RETRIES = 8, RETRY_MS = 50 };
static const double ASK_EVERY_S = 0.5, LONGEST_LOSING_S = 2;
/* A connection can die without a sign, so one that has been silent for so long is replaced. */
static const double LONGEST_SILENCE_S = 5;
/* A peer that is alive subscribes again well within this. */
static const double LONGEST_ABSENCE_S = 5;

enum { ASKS = 1, LAST = 2 };

/* A frame is this, little-endian as tensors are, and then bytes of the sender's stream. */
typedef struct {
    char from[32];
    uint64_t turn;
    uint64_t at;       /* the offset of its bytes in that stream */
    uint64_t received; /* how much the sender has of the other stream */
    uint64_t flags;
} frame_head;

typedef struct {
    char text[64];
} channel;

static channel channel_of(const an_random_name *name) {
    channel out;
    (void)snprintf(out.text, sizeof out.text, AN_REDIS_PREFIX "pipe:%s", name->text);
    return out;
}

static uint64_t written(const an_pipe *p) { return p->dropped + p->out.length; }

/* Moves bytes only once half of them can go, so that the cost stays linear. Gives how many went. */
static size_t drop_start(an_buffer *buffer, size_t count) {
    if (!count || count < buffer->length / 2) return 0;
    buffer->length -= count;
    memmove(buffer->data, buffer->data + count, buffer->length);
    return count;
}

/* ---- Messages: each is a 64-bit length and its bytes ---- */

size_t an_pipe_begin(an_pipe *p) {
    an_buffer_add(&p->out, &(uint64_t){0}, sizeof(uint64_t));
    return p->out.length;
}

void an_pipe_end(an_pipe *p, size_t begun) {
    uint64_t length = p->out.length - begun;
    if (!p->out.failed) memcpy(p->out.data + begun - sizeof length, &length, sizeof length);
}

bool an_pipe_take(an_pipe *p, an_redis_bytes *out) {
    uint64_t length;
    size_t left = p->in.length - p->taken;
    if (left < sizeof length) return false;
    memcpy(&length, p->in.data + p->taken, sizeof length);
    if (length > left - sizeof length) return false;
    *out = (an_redis_bytes){p->in.data + p->taken + sizeof length, length};
    p->taken += sizeof length + length;
    return true;
}

/* ---- Sending ---- */

/* A worker whose front has died would otherwise go on with its job until the job's lease ran out. */
static an_code note_listeners(an_pipe *p, an_call *call, bool any) {
    if (any || p->is_front || p->is_patient) {
        p->unheard_since = 0;
        return ANNEAL_OK;
    }
    if (!p->unheard_since) p->unheard_since = an_now();
    if (an_now() < p->unheard_since + LONGEST_ABSENCE_S) return ANNEAL_OK;
    return an_refuse(call, AN_ABSENT, "the worker gave up, since the front had stopped listening to Redis");
}

static an_code send_frame(an_pipe *p, an_call *call, size_t length) {
    frame_head head = {.turn = p->turn, .at = p->sent, .received = p->received, .flags = p->asks ? ASKS : 0};
    memcpy(head.from, p->name.text, sizeof head.from);
    if (p->closed && p->sent + length == written(p)) head.flags |= LAST;
    const char *bytes = length ? p->out.data + (p->sent - p->dropped) : "";
    redisReply *reply;
    AN_TRY(an_redis_do(p->redis, call, &reply, "PUBLISH %s %b%b", channel_of(&p->peer).text, &head, sizeof head, bytes,
                       length));
    bool heard = reply->integer > 0;
    freeReplyObject(reply);
    p->sent += length;
    p->reported = p->received;
    p->asks = false;
    return note_listeners(p, call, heard);
}

static size_t sendable(const an_pipe *p) {
    if (!p->peer.text[0]) return 0;
    return an_min(FRAME_BYTES, an_min(written(p), p->confirmed + WINDOW_BYTES) - p->sent);
}

static an_code send_frames(an_pipe *p, an_call *call) {
    if (p->out.failed) return an_no_memory(AN_ERROR(call));
    while (sendable(p)) AN_TRY(send_frame(p, call, sendable(p)));
    uint64_t unreported = p->received - p->reported;
    bool has_news = p->asks || unreported >= WINDOW_BYTES / 2 || (p->is_front && p->ended && unreported);
    return has_news && p->peer.text[0] ? send_frame(p, call, 0) : ANNEAL_OK;
}

/* ---- Receiving ---- */

/* A front starts both streams again for a worker that has taken the job over. */
static void follow(an_pipe *p, const frame_head *head) {
    memcpy(p->peer.text, head->from, sizeof head->from);
    p->turn = head->turn;
    p->sent = 0;
    p->confirmed = 0;
    p->received = 0;
    p->reported = 0;
    p->in.length = 0;
    p->taken = 0;
    p->ended = false;
}

static void note_progress(an_pipe *p) {
    p->losses = 0;
    p->ask_at = an_now() + ASK_EVERY_S;
}

static void take_frame(an_pipe *p, const char *bytes, size_t length) {
    frame_head head;
    if (length < sizeof head) return;
    memcpy(&head, bytes, sizeof head);
    if (p->is_front && head.turn > p->turn) follow(p, &head);
    if (memcmp(head.from, p->peer.text, sizeof head.from) != 0 || head.received > written(p)) return;
    if (head.received > p->confirmed) {
        p->confirmed = head.received;
        note_progress(p);
    }
    if (head.flags & ASKS || p->sent < p->confirmed) p->sent = p->confirmed;
    /* A peer that asks may have lost its subscription, and with it the request to fill this gap. */
    if ((head.flags & ASKS) && head.at > p->received) p->asks = true;
    /* After a gap nothing is kept, and what is sent again may overlap what has come. */
    uint64_t end = head.at + (length - sizeof head);
    if (head.at > p->received || end <= p->received) return;
    an_buffer_add(&p->in, bytes + sizeof head + (p->received - head.at), end - p->received);
    p->received = end;
    p->ended = head.flags & LAST;
    note_progress(p);
}

/* Nothing is confirmed during this loop, so the peer's window bounds what one call can receive. */
static an_code take_frames(an_pipe *p, an_call *call, int wait_ms) {
    size_t dropped = drop_start(&p->in, p->taken);
    p->taken -= dropped;
    for (;;) {
        redisReply *frame = an_redis_next_message(&p->subscription, wait_ms);
        if (!frame) break;
        wait_ms = 0;
        p->heard_at = an_now();
        take_frame(p, an_redis_text(an_redis_element(frame, 2)), an_redis_element(frame, 2)->len);
        freeReplyObject(frame);
    }
    if (!p->is_front) p->dropped += drop_start(&p->out, p->confirmed - p->dropped);
    return p->in.failed ? an_no_memory(AN_ERROR(call)) : ANNEAL_OK;
}

/* ---- Both ---- */

an_code an_pipe_open(an_pipe *p, an_call *call) {
    channel own = channel_of(&p->name);
    AN_TRY(an_redis_subscribe(p->redis, call, &p->subscription, (const char *[]){own.text}, 1));
    p->heard_at = an_now();
    p->ask_at = an_now() + ASK_EVERY_S;
    p->asks = true;
    return ANNEAL_OK;
}

/* A buffer limit that no frame fits would close the subscription for ever. */
static an_code count_loss(an_pipe *p, an_call *call) {
    if (p->losses == 0) p->losing_since = an_now();
    p->losses++;
    if (p->losses <= QUICK_RETRIES) return ANNEAL_OK;
    (void)poll(NULL, 0, RETRY_MS);
    if (an_now() < p->losing_since + LONGEST_LOSING_S) return ANNEAL_OK;
    return an_refuse(call, AN_ABSENT,
                     "Redis keeps closing the chat's subscription: its client-output-buffer-limit for pubsub must "
                     "allow 2 MiB");
}

/* A side that is sending hears little, so neither silence nor a loss says anything unless it is waiting. */
static an_code stay_subscribed(an_pipe *p, an_call *call, bool waits) {
    if (an_redis_is_subscribed(&p->subscription)) {
        if (!waits || an_now() < p->heard_at + LONGEST_SILENCE_S) return ANNEAL_OK;
        an_redis_subscription_drop(&p->subscription);
    } else if (waits) {
        AN_TRY(count_loss(p, call));
    }
    return an_pipe_open(p, call);
}

an_code an_pipe_step(an_pipe *p, an_call *call) {
    bool waits = !p->peer.text[0] || (!sendable(p) && !p->asks);
    AN_TRY(an_call_check(call));
    AN_TRY(take_frames(p, call, waits ? WAIT_MS : 0));
    AN_TRY(stay_subscribed(p, call, waits));
    if (waits && an_now() >= p->ask_at) {
        p->asks = true;
        p->ask_at = an_now() + ASK_EVERY_S;
    }
    return send_frames(p, call);
}

an_code an_pipe_flush(an_pipe *p, an_call *call, bool at_once) {
    if (p->out.failed) return an_no_memory(AN_ERROR(call));
    if (!at_once && written(p) - p->sent < FRAME_BYTES) return ANNEAL_OK;
    while ((p->closed ? p->confirmed : p->sent) < written(p)) AN_TRY(an_pipe_step(p, call));
    return ANNEAL_OK;
}

void an_pipe_close(an_pipe *p, bool is_down) {
    if (!is_down) an_redis_subscription_end(p->redis, &p->subscription);
    an_redis_subscription_drop(&p->subscription);
    an_buffer_free(&p->out);
    an_buffer_free(&p->in);
    p->taken = 0;
}
