#include "service/core/redis_value.h"

enum { CHUNK = 1 << 20, STAGED_S = 600 };

an_code an_redis_value_stage(an_redis *r, an_call *call, const char *key, const an_buffer *value,
                             an_redis_bytes *last) {
    if (value->failed) return an_no_memory(AN_ERROR(call));
    *last = (an_redis_bytes){value->data, value->length};
    while (last->length > CHUNK) {
        AN_TRY(an_redis_do(r, call, NULL, "RPUSH %s %b", key, last->bytes, (size_t)CHUNK));
        AN_TRY(an_redis_do(r, call, NULL, "EXPIRE %s %d", key, STAGED_S));
        last->bytes += CHUNK;
        last->length -= CHUNK;
    }
    return ANNEAL_OK;
}

bool an_redis_value_unstage(an_redis *r, const an_call *call, const char *key) {
    redisReply *reply = NULL;
    if (an_redis_refused_with(call, "OOM")) (void)an_redis_do(r, &(an_call){0}, &reply, "DEL %s", key);
    bool any = reply && reply->integer;
    freeReplyObject(reply);
    return any;
}

an_code an_redis_value_fetch(an_redis *r, an_call *call, const redisReply *start, an_buffer *out) {
    const redisReply *first = an_redis_element(start, 2);
    bool whole = first->str != NULL;
    an_buffer_add(out, an_redis_text(first), first->len);
    long long chunks = whole ? an_redis_element(start, 1)->integer : 0;
    for (long long i = 1; i < chunks; i++) {
        redisReply *chunk;
        AN_TRY(an_redis_do(r, call, &chunk, "LINDEX %s %lld", an_redis_text(an_redis_element(start, 0)), i));
        whole = chunk->str != NULL;
        if (whole) an_buffer_add(out, chunk->str, chunk->len);
        freeReplyObject(chunk);
        if (!whole) break;
    }
    if (!whole) return an_refuse(call, AN_UNKNOWN_NAME, "it is no longer in Redis");
    return out->failed ? an_no_memory(AN_ERROR(call)) : ANNEAL_OK;
}
