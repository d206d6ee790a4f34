/* redis.h: a Redis or Valkey server, with one Lua script that holds all that must be atomic there.
 *
 * Any thread may call these. Whatever goes wrong with the server is AN_ABSENT, and the next call tries it again. */
#pragma once

#include <hiredis.h>

#include "service/core/call.h"

/* Every key and channel begins with this, as in common.lua. The 1 is the version of everything that is stored. */
#define AN_REDIS_PREFIX "anneal:1:"

typedef struct an_redis an_redis;

/* `script` lists files of scripts/, in order, and ends with NULL. A server that is down is no failure here; one that
 * refuses the password is. Close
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

/* Whether the call failed because Redis answered with this code, such as "OOM". */
bool an_redis_refused_with(const an_call *call, const char *code);

/* An element that is missing reads as nil: no elements, 0 and "". */
const redisReply *an_redis_element(const redisReply *reply, size_t index);
static inline const char *an_redis_text(const redisReply *reply) { return reply->str ? reply->str : ""; }

/* ---- Pub/Sub ---- */

/* A connection of its own. Start from {0}. Redis may close it at any time, which is no failure: it then has no channel,
 * and the next an_redis_subscribe makes another. One thread at a time may use it. */
typedef struct {
    redisContext *link;
} an_redis_subscription;

static inline bool an_redis_is_subscribed(const an_redis_subscription *s) { return s->link != NULL; }
/* These two return once Redis has agreed, and pass over any messages that come before. */
an_code an_redis_subscribe(an_redis *redis, an_call *call, an_redis_subscription *s, const char **channels,
                           size_t count);
void an_redis_unsubscribe(an_redis *redis, an_redis_subscription *s, const char **channels, size_t count);
/* ["message", channel, bytes], or NULL if none came in that time. */
redisReply *an_redis_next_message(an_redis_subscription *s, int wait_ms);
/* For one with a single channel: leaves it, and keeps the connection for other commands. */
void an_redis_subscription_end(an_redis *redis, an_redis_subscription *s);
/* Closes the connection, without a word to Redis. */
void an_redis_subscription_drop(an_redis_subscription *s);
