#include "service/tensors/remote_store.h"

#include <inttypes.h>

#include "backend/remote/packet.h"
#include "base/clock.h"
#include "service/core/redis_value.h"
#include "service/core/service_internal.h"

an_code an_remote_store_open(const char *url, an_telemetry *telemetry, an_redis **out, an_error *error) {
    static const char *const script[] = {"common.lua", "store.lua", NULL};
    return an_redis_open(url, script, telemetry, out, error);
}

static void write_id(const an_redis *redis, const char *tid, an_stored_tensor *out) {
    (void)snprintf(out->id, sizeof out->id, "remote:%s:%.32s", an_redis_host(redis), tid);
}

static an_code tid_of(an_redis *redis, an_call *call, const char *id, const char **out) {
    an_stored_tensor own = {0};
    *out = strrchr(id, ':') + 1;
    if (redis) write_id(redis, "", &own);
    if (strlen(own.id) == (size_t)(*out - id) && strncmp(own.id, id, strlen(own.id)) == 0) return ANNEAL_OK;
    return an_refuse(call, AN_UNKNOWN_NAME, "the tensor \"%.300s\" is in a store that this server was not started with",
                     id);
}

an_code an_remote_store_put(an_redis *redis, an_call *call, const char *tid, double ttl, an_stored_tensor *stored) {
    an_bytes *bytes = stored->item.bytes;
    uint64_t limit = call->service->settings.store_memory;
    an_buffer head = {0};
    an_redis_bytes last;
    redisReply *reply = NULL;
    char key[64];
    (void)snprintf(key, sizeof key, AN_REDIS_PREFIX "tensor:%s", tid);
    an_json_write(&head, an_packet_tensor(stored->item.name, &stored->item.type));
    an_code code =
        head.failed ? an_no_memory(AN_ERROR(call))
                    : an_redis_value_stage(redis, call, key, &(an_buffer){bytes->data, bytes->length, 0, false}, &last);
    if (code == ANNEAL_OK)
        code =
            an_redis_run(redis, call, &reply, "put %s %s %b %lld %lld %d %lld", tid, head.data, last.bytes, last.length,
                         (long long)bytes->length, (long long)ceil(ttl * 1000), AN_MOST_STORED, (long long)limit);
    if (code != ANNEAL_OK) (void)an_redis_value_unstage(redis, call, key);
    if (reply && !reply->integer)
        code = an_refuse(call, AN_TOO_LARGE,
                         "the remote store has no room for %zu more bytes: it holds at most %" PRIu64 ", in %d tensors",
                         bytes->length, limit, AN_MOST_STORED);
    if (code == ANNEAL_OK) write_id(redis, tid, stored);
    freeReplyObject(reply);
    an_buffer_free(&head);
    return code;
}

/* [TID, its description, milliseconds left]. The item has no bytes. */
static an_code read_entry(an_redis *redis, an_call *call, const redisReply *entry, an_stored_tensor *out) {
    const redisReply *text = an_redis_element(entry, 1);
    json_t *head = NULL;
    an_item described = {0};
    *out = (an_stored_tensor){.expires = an_now() + (double)an_redis_element(entry, 2)->integer / 1000};
    write_id(redis, an_redis_text(an_redis_element(entry, 0)), out);
    bool fine = an_json_parse(an_redis_text(text), text->len, 0, &head, &(json_error_t){0}) == ANNEAL_OK &&
                an_packet_type(head, &described.type);
    an_code code =
        fine ? an_item_copy(&out->item, json_string_value(json_object_get(head, "name")), &described, AN_ERROR(call))
             : an_refuse(call, AN_ABSENT, "the description of %s in Redis cannot be read", out->id);
    json_decref(head);
    return code;
}

static an_code read_bytes(an_redis *redis, an_call *call, const redisReply *start, an_stored_tensor *stored) {
    an_buffer bytes = {0};
    an_code code = an_redis_value_fetch(redis, call, start, &bytes);
    if (call->failure.reason == AN_UNKNOWN_NAME ||
        (code == ANNEAL_OK && bytes.length != an_type_bytes(&stored->item.type)))
        code = an_stored_unknown(call, stored->id);
    if (code == ANNEAL_OK) stored->item.bytes = an_bytes_new(bytes.length);
    if (code == ANNEAL_OK && !stored->item.bytes) code = an_no_memory(AN_ERROR(call));
    if (code == ANNEAL_OK) memcpy(stored->item.bytes->data, bytes.data, bytes.length);
    if (code != ANNEAL_OK) an_item_free(&stored->item);
    an_buffer_free(&bytes);
    return code;
}

an_code an_remote_store_get(an_redis *redis, an_call *call, const char *id, an_stored_tensor *out) {
    const char *tid;
    redisReply *reply;
    AN_TRY(tid_of(redis, call, id, &tid));
    AN_TRY(an_redis_run(redis, call, &reply, "get %s", tid));
    an_code code = reply->elements ? read_entry(redis, call, reply, out) : an_stored_unknown(call, id);
    if (code == ANNEAL_OK) code = read_bytes(redis, call, an_redis_element(reply, 3), out);
    freeReplyObject(reply);
    return code;
}

an_code an_remote_store_remove(an_redis *redis, an_call *call, const char *id) {
    const char *tid;
    redisReply *reply;
    AN_TRY(tid_of(redis, call, id, &tid));
    AN_TRY(an_redis_run(redis, call, &reply, "remove %s", tid));
    bool found = reply->integer != 0;
    freeReplyObject(reply);
    return found ? ANNEAL_OK : an_stored_unknown(call, id);
}

an_code an_remote_store_each(an_redis *redis, an_call *call, an_stored_visit_fn *visit, void *user) {
    redisReply *reply;
    AN_TRY(an_redis_run(redis, call, &reply, "list"));
    an_code code = ANNEAL_OK;
    for (size_t i = 0; code == ANNEAL_OK && i < reply->elements; i++) {
        an_stored_tensor stored;
        code = read_entry(redis, call, reply->element[i], &stored);
        if (code == ANNEAL_OK) visit(&stored, user);
        an_item_free(&stored.item);
    }
    freeReplyObject(reply);
    return code;
}
