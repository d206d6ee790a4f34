/* redis_value.h: values of any size in Redis.
 *
 * A large value would stall the server's other clients, so a value is a list of chunks. All but the last are sent
 * ahead, and expire unless the script is then given the last. */
#pragma once

#include "service/core/redis.h"

typedef struct {
    const char *bytes;
    size_t length;
} an_redis_bytes;

/* Sends all but the last chunk ahead, and gives that one for the caller to pass to its script. */
an_code an_redis_value_stage(an_redis *redis, an_call *call, const char *key, const an_buffer *value,
                             an_redis_bytes *last);
/* After a failure to store a value. If Redis is full, this removes the chunks that were sent ahead, which would keep it
 * so. True if there were any: then it is this value that does not fit. */
bool an_redis_value_unstage(an_redis *redis, const an_call *call, const char *key);
/* Reads a whole value, from a script's {key, number of chunks, first chunk}. AN_UNKNOWN_NAME if it is gone. */
an_code an_redis_value_fetch(an_redis *redis, an_call *call, const redisReply *start, an_buffer *out);
