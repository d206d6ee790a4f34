#include "service/tensors/store_remote.h"

#include <inttypes.h>

#include "backend/remote/packet.h"
#include "base/clock.h"
#include "service/core/redis.h"
#include "service/core/state.h"

static void name(const an_redis *redis, const char *tid, an_stored *out) {
    (void)snprintf(out->id, sizeof out->id, "remote:%s:%.32s", an_redis_host(redis), tid);
}

static an_code tid_of(an_call *call, const char *id, const char **out) {
    const an_redis *redis = call->service->remote_store;
    an_stored own = {0};
    *out = strrchr(id, ':') + 1;
    if (redis) name(redis, "", &own);
    if (strlen(own.id) == (size_t)(*out - id) && strncmp(own.id, id, strlen(own.id)) == 0) return ANNEAL_OK;
    return an_refuse(call, AN_UNKNOWN_NAME, "the tensor \"%.300s\" is in a store that this server was not started with",
                     id);
}

an_code an_remote_put(an_call *call, const char *tid, double ttl, an_stored *stored) {
    an_redis *redis = call->service->remote_store;
    an_bytes *bytes = stored->item.bytes;
    uint64_t limit = call->service->settings.store_memory;
    an_buffer head = {0};
    an_chunk last;
    redisReply *reply = NULL;
    char key[64];
    (void)snprintf(key, sizeof key, AN_KEYS "tensor:%s", tid);
    an_json_write(&head, an_packet_tensor(stored->item.name, &stored->item.type));
    an_code code = head.failed
                       ? an_no_memory(AN_ERROR(call))
                       : an_redis_stage(redis, call, key, &(an_buffer){bytes->data, bytes->length, 0, false}, &last);
    if (code == ANNEAL_OK)
        code =
            an_redis_run(redis, call, &reply, "put %s %s %b %lld %lld %d %lld", tid, head.data, last.bytes, last.length,
                         (long long)bytes->length, (long long)ceil(ttl * 1000), AN_MOST_STORED, (long long)limit);
    if (code != ANNEAL_OK) (void)an_redis_unstage(redis, call, key);
    if (reply && !reply->integer)
        code = an_refuse(call, AN_TOO_LARGE,
                         "the remote store has no room for %zu more bytes: it holds at most %" PRIu64 ", in %d tensors",
                         bytes->length, limit, AN_MOST_STORED);
    if (code == ANNEAL_OK) name(redis, tid, stored);
    freeReplyObject(reply);
    an_buffer_free(&head);
    return code;
}

/* [TID, its description, milliseconds left]. The item has no bytes. */
static an_code read_entry(an_call *call, const redisReply *entry, an_stored *out) {
    const redisReply *text = an_reply_at(entry, 1);
    json_t *head = NULL;
    an_item described = {0};
    *out = (an_stored){.expires = an_now() + (double)an_reply_at(entry, 2)->integer / 1000};
    name(call->service->remote_store, an_reply_text(an_reply_at(entry, 0)), out);
    bool fine = an_json_parse(an_reply_text(text), text->len, 0, &head, &(json_error_t){0}) == ANNEAL_OK &&
                an_packet_type(head, &described.type);
    an_code code =
        fine ? an_item_copy(&out->item, json_string_value(json_object_get(head, "name")), &described, AN_ERROR(call))
             : an_refuse(call, AN_ABSENT, "the description of %s in Redis cannot be read", out->id);
    json_decref(head);
    return code;
}

static an_code read_bytes(an_call *call, const redisReply *start, an_stored *stored) {
    an_buffer bytes = {0};
    an_code code = an_redis_fetch(call->service->remote_store, call, start, &bytes);
    if (call->failure.reason == AN_UNKNOWN_NAME ||
        (code == ANNEAL_OK && bytes.length != an_type_bytes(&stored->item.type)))
        code = an_no_tensor(call, stored->id);
    if (code == ANNEAL_OK && !(stored->item.bytes = an_bytes_new(bytes.length))) code = an_no_memory(AN_ERROR(call));
    if (code == ANNEAL_OK) memcpy(stored->item.bytes->data, bytes.data, bytes.length);
    if (code != ANNEAL_OK) an_item_free(&stored->item);
    an_buffer_free(&bytes);
    return code;
}

an_code an_remote_get(an_call *call, const char *id, an_stored *out) {
    const char *tid;
    redisReply *reply;
    AN_TRY(tid_of(call, id, &tid));
    AN_TRY(an_redis_run(call->service->remote_store, call, &reply, "get %s", tid));
    an_code code = reply->elements ? read_entry(call, reply, out) : an_no_tensor(call, id);
    if (code == ANNEAL_OK) code = read_bytes(call, an_reply_at(reply, 3), out);
    freeReplyObject(reply);
    return code;
}

an_code an_remote_remove(an_call *call, const char *id) {
    const char *tid;
    redisReply *reply;
    AN_TRY(tid_of(call, id, &tid));
    AN_TRY(an_redis_run(call->service->remote_store, call, &reply, "remove %s", tid));
    bool found = reply->integer != 0;
    freeReplyObject(reply);
    return found ? ANNEAL_OK : an_no_tensor(call, id);
}

an_code an_each_remote(an_call *call, an_stored_fn *visit, void *user) {
    redisReply *reply;
    AN_TRY(an_redis_run(call->service->remote_store, call, &reply, "list"));
    an_code code = ANNEAL_OK;
    for (size_t i = 0; code == ANNEAL_OK && i < reply->elements; i++) {
        an_stored stored;
        if ((code = read_entry(call, reply->element[i], &stored)) == ANNEAL_OK) visit(&stored, user);
        an_item_free(&stored.item);
    }
    freeReplyObject(reply);
    return code;
}
