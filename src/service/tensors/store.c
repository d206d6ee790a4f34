#include "service/tensors/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "service/core/state.h"
#include "service/tensors/store_remote.h"

static void drop(an_service *service, an_stored *stored) {
    an_table_take(&service->store, stored->id);
    service->usage.store_bytes -= stored->item.bytes->length;
    an_item_free(&stored->item);
    free(stored);
}

void an_prune_store(an_service *service, double now) {
    if (now < service->next_expiry) return;
    service->next_expiry = INFINITY;
    for (void *at = an_table_first(&service->store); at;) {
        an_stored *stored = an_table_value(at);
        at = an_table_next(&service->store, at);
        if (stored->expires <= now)
            drop(service, stored);
        else
            service->next_expiry = fmin(service->next_expiry, stored->expires);
    }
}

static an_code copy(an_stored *to, const an_stored *from, an_error *error) {
    *to = *from;
    to->item = (an_item){0};
    return an_item_copy(&to->item, from->item.name, &from->item, error);
}

static an_code check_room(an_call *call, size_t length) {
    an_service *service = call->service;
    uint64_t limit = service->settings.store_memory;
    if (service->usage.store_bytes + length > limit || an_table_count(&service->store) == AN_MOST_STORED)
        an_prune_store(service, an_now());
    if (an_table_count(&service->store) == AN_MOST_STORED)
        return an_refuse(call, AN_TOO_LARGE, "the store holds %d tensors, which is its limit", AN_MOST_STORED);
    if (service->usage.store_bytes + length <= limit) return ANNEAL_OK;
    return an_refuse(call, AN_TOO_LARGE,
                     "the store holds %" PRIu64 " of %" PRIu64 " bytes, and has no room for %zu more",
                     service->usage.store_bytes, limit, length);
}

static an_code add(an_call *call, const an_stored *from) {
    an_service *service = call->service;
    AN_TRY(check_room(call, from->item.bytes->length));
    an_stored *stored = calloc(1, sizeof *stored);
    if (stored && copy(stored, from, NULL) == ANNEAL_OK && an_table_put(&service->store, stored->id, stored)) {
        service->usage.store_bytes += from->item.bytes->length;
        service->next_expiry = fmin(service->next_expiry, from->expires);
        return ANNEAL_OK;
    }
    if (stored) an_item_free(&stored->item);
    free(stored);
    return an_no_memory(AN_ERROR(call));
}

static bool is_remote(const char *id) { return strncmp(id, "remote:", strlen("remote:")) == 0; }

/* `fallback` is set from the start if an earlier put of the same request has found the remote tier down. */
static an_code place(an_call *call, const char *tid, double ttl, an_stored *stored, an_error *fallback) {
    an_service *service = call->service;
    if (service->remote_store && fallback->code == ANNEAL_OK) {
        an_code code = an_remote_put(call, tid, ttl, stored);
        if (code == ANNEAL_OK || !call->failure.is_redis) return code;
        *fallback = call->failure.error;
        an_forget_failure(call);
        an_record_event(
            service->settings.telemetry, "fallback",
            json_pack("{s:s, s:s, s:s}", "id", call->span.trace.span, "from", "remote store", "to", "local store"));
    }
    (void)snprintf(stored->id, sizeof stored->id, "local:%s", tid);
    pthread_mutex_lock(&service->lock);
    an_code code = add(call, stored);
    pthread_mutex_unlock(&service->lock);
    return code;
}

an_code an_store_put(an_call *call, const an_item *item, double ttl, an_stored *out, an_error *fallback) {
    int32_t longest = call->service->settings.store_ttl;
    if (ttl > longest) return an_malformed(call, "ttl_s", "this server keeps a tensor for at most %d seconds", longest);
    if (item->name && strlen(item->name) > AN_LONGEST_NAME)
        return an_malformed(call, "name", "expected at most %d bytes", AN_LONGEST_NAME);
    an_random_name name;
    AN_TRY(an_new_name(&name, AN_ERROR(call)));
    if (ttl <= 0) ttl = longest;
    AN_TRY(copy(out, &(an_stored){.item = *item, .expires = an_now() + ttl}, AN_ERROR(call)));
    an_code code = place(call, name.text, ttl, out, fallback);
    if (code != ANNEAL_OK) an_item_free(&out->item);
    return code;
}

an_code an_no_tensor(an_call *call, const char *id) {
    return an_refuse(call, AN_UNKNOWN_NAME, "there is no tensor \"%.300s\"; it may have expired", id);
}

static an_code find(an_call *call, const char *id, an_stored **out) {
    *out = an_table_get(&call->service->store, id);
    return *out && (*out)->expires > an_now() ? ANNEAL_OK : an_no_tensor(call, id);
}

an_code an_store_get(an_call *call, const char *id, an_stored *out) {
    if (is_remote(id)) return an_remote_get(call, id, out);
    an_stored *stored;
    pthread_mutex_lock(&call->service->lock);
    an_code code = find(call, id, &stored);
    if (code == ANNEAL_OK) code = copy(out, stored, AN_ERROR(call));
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

an_code an_store_remove(an_call *call, const char *id) {
    if (is_remote(id)) return an_remote_remove(call, id);
    an_stored *stored;
    pthread_mutex_lock(&call->service->lock);
    an_code code = find(call, id, &stored);
    if (code == ANNEAL_OK) drop(call->service, stored);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

an_code an_each_stored(an_call *call, an_stored_fn *visit, void *user) {
    an_service *service = call->service;
    pthread_mutex_lock(&service->lock);
    an_prune_store(service, an_now());
    for (void *at = an_table_first(&service->store); at; at = an_table_next(&service->store, at))
        visit(an_table_value(at), user);
    pthread_mutex_unlock(&service->lock);
    return service->remote_store ? an_each_remote(call, visit, user) : ANNEAL_OK;
}
