/* redis.h: a Redis or Valkey server, with one Lua script that holds all that must be atomic there.
 *
 * Any thread may call these. Whatever goes wrong with the server is AN_ABSENT, and the next call tries it again. */
#pragma once

#include <hiredis.h>

#include "service/core/call.h"

/* The 1 is the version of everything that is stored there. common.lua has it too. */
#define AN_KEYS "anneal:1:"

/* Files of scripts/, in order. */
#define AN_FLEET_SCRIPT                                                                                                \
    (const char *[]) { "common.lua", "catalog.lua", "jobs.lua", "front.lua", "worker.lua", NULL }
#define AN_STORE_SCRIPT                                                                                                \
    (const char *[]) { "common.lua", "store.lua", NULL }

typedef struct an_redis an_redis;

/* `script` is one of the two above. A server that is down is no failure here; one that refuses the password is. Close
 * `*out` even after a failure. */
an_code an_redis_open(const char *url, const char *const *script, an_telemetry *telemetry, an_redis **out,
                      an_error *error);
/* Accepts NULL. */
void an_redis_close(an_redis *redis);
const char *an_redis_host(const an_redis *redis);

/* Formats are hiredis's, in which %b takes bytes and their length. `out` may be NULL; free it with freeReplyObject. */
an_code an_redis_do(an_redis *redis, an_call *call, redisReply **out, const char *format, ...);
/* The first word names a function of the script, and the rest are its arguments. */
an_code an_redis_run(an_redis *redis, an_call *call, redisReply **out, const char *format, ...);
/* For a command that blocks for up to a second. It fails as soon as the call should stop. */
an_code an_redis_await(an_redis *redis, an_call *call, redisReply **out, const char *format, ...);
an_code an_redis_await_words(an_redis *redis, an_call *call, redisReply **out, const char **words, size_t count);

/* A part that is missing reads as nil: no elements, 0 and "". */
const redisReply *an_reply_at(const redisReply *reply, size_t index);
static inline const char *an_reply_text(const redisReply *reply) { return reply->str ? reply->str : ""; }

/* ---- Pub/Sub ---- */

/* A connection of its own. Start from {0}. Redis may close it at any time, which is no failure: it then has no channel,
 * and the next an_redis_subscribe makes another. One thread at a time may use it. */
typedef struct {
    redisContext *link;
} an_subscription;

static inline bool an_is_subscribed(const an_subscription *s) { return s->link != NULL; }
/* These two return once Redis has agreed, and pass over any messages that come before. */
an_code an_redis_subscribe(an_redis *redis, an_call *call, an_subscription *s, const char **channels, size_t count);
void an_redis_unsubscribe(an_redis *redis, an_subscription *s, const char **channels, size_t count);
/* ["message", channel, bytes], or NULL if none came in that time. */
redisReply *an_redis_hear(an_subscription *s, int wait_ms);
/* For one with a single channel: leaves it, and keeps the connection for other commands. */
void an_subscription_end(an_redis *redis, an_subscription *s);
/* Closes the connection, without a word to Redis. */
void an_subscription_drop(an_subscription *s);

/* ---- Values of any size ---- */

/* A large value would stall the server's other clients, so a value is a list of chunks. All but the last are sent
 * ahead, and expire unless the script is then given the last. */
typedef struct {
    const char *bytes;
    size_t length;
} an_chunk;
an_code an_redis_stage(an_redis *redis, an_call *call, const char *key, const an_buffer *value, an_chunk *last);
/* After a failure to store a value. If Redis is full, this removes the chunks that were sent ahead, which would keep it
 * so. True if there were any: then it is this value that does not fit. */
bool an_redis_unstage(an_redis *redis, const an_call *call, const char *key);
/* Reads a whole value, from a script's {key, number of chunks, first chunk}. AN_UNKNOWN_NAME if it is gone. */
an_code an_redis_fetch(an_redis *redis, an_call *call, const redisReply *start, an_buffer *out);
