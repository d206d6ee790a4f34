#include "service/tensors/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "service/core/random_name.h"
#include "service/core/service_internal.h"
#include "service/tensors/remote_store.h"

typedef struct an_tensor_store {
    an_redis *remote; /* or NULL */

    /* The local tier, under the service's lock */
    an_table tensors;
    double next_expiry;
} an_tensor_store;

/* ---- The local tier, with the lock held ---- */

static void drop(an_service *service, an_stored_tensor *stored) {
    an_table_take(&service->tensor_store->tensors, stored->id);
    service->usage.tensors--;
    service->usage.store_bytes -= stored->item.bytes->length;
    an_item_free(&stored->item);
    free(stored);
}

static void prune(an_service *service, double now) {
    if (now < service->tensor_store->next_expiry) return;
    service->tensor_store->next_expiry = INFINITY;
    for (void *at = an_table_first(&service->tensor_store->tensors); at;) {
        an_stored_tensor *stored = an_table_value(at);
        at = an_table_next(&service->tensor_store->tensors, at);
        if (stored->expires <= now)
            drop(service, stored);
        else
            service->tensor_store->next_expiry = fmin(service->tensor_store->next_expiry, stored->expires);
    }
}

static an_code copy(an_stored_tensor *to, const an_stored_tensor *from, an_error *error) {
    *to = *from;
    to->item = (an_item){0};
    return an_item_copy(&to->item, from->item.name, &from->item, error);
}

static an_code check_room(an_call *call, size_t length) {
    an_service *service = call->service;
    uint64_t limit = service->settings.store_memory;
    if (service->usage.store_bytes + length > limit || service->usage.tensors == AN_MOST_STORED)
        prune(service, an_now());
    if (service->usage.tensors == AN_MOST_STORED)
        return an_refuse(call, AN_TOO_LARGE, "the store holds %d tensors, which is its limit", AN_MOST_STORED);
    if (service->usage.store_bytes + length <= limit) return ANNEAL_OK;
    return an_refuse(call, AN_TOO_LARGE,
                     "the store holds %" PRIu64 " of %" PRIu64 " bytes, and has no room for %zu more",
                     service->usage.store_bytes, limit, length);
}

static an_code add(an_call *call, const an_stored_tensor *from) {
    an_service *service = call->service;
    AN_TRY(check_room(call, from->item.bytes->length));
    an_stored_tensor *stored = calloc(1, sizeof *stored);
    if (stored && copy(stored, from, NULL) == ANNEAL_OK &&
        an_table_put(&service->tensor_store->tensors, stored->id, stored)) {
        service->usage.tensors++;
        service->usage.store_bytes += from->item.bytes->length;
        service->tensor_store->next_expiry = fmin(service->tensor_store->next_expiry, from->expires);
        return ANNEAL_OK;
    }
    if (stored) an_item_free(&stored->item);
    free(stored);
    return an_no_memory(AN_ERROR(call));
}

static an_code find(an_call *call, const char *id, an_stored_tensor **out) {
    *out = an_table_get(&call->service->tensor_store->tensors, id);
    return *out && (*out)->expires > an_now() ? ANNEAL_OK : an_stored_unknown(call, id);
}

/* ---- Both tiers ---- */

an_code an_tensor_store_open(an_service *service, an_error *error) {
    const an_service_settings *settings = &service->settings;
    service->tensor_store = calloc(1, sizeof *service->tensor_store);
    if (!service->tensor_store) return an_no_memory(error);
    const char *url = settings->tensor_store ? settings->tensor_store : settings->redis;
    return url ? an_remote_store_open(url, settings->telemetry, &service->tensor_store->remote, error) : ANNEAL_OK;
}

void an_tensor_store_close(an_service *service) {
    an_tensor_store *store = service->tensor_store;
    if (!store) return;
    prune(service, INFINITY);
    an_table_free(&store->tensors);
    an_redis_close(store->remote);
    free(store);
}

void an_tensor_store_prune(an_service *service) {
    pthread_mutex_lock(&service->lock);
    prune(service, an_now());
    pthread_mutex_unlock(&service->lock);
}

static bool is_remote(const char *id) { return strncmp(id, "remote:", strlen("remote:")) == 0; }

/* `fallback` is set from the start if an earlier put of the same request has found the remote tier down. */
static an_code place(an_call *call, const char *tid, double ttl, an_stored_tensor *stored, an_error *fallback) {
    an_service *service = call->service;
    if (service->tensor_store->remote && fallback->code == ANNEAL_OK) {
        an_code code = an_remote_store_put(service->tensor_store->remote, call, tid, ttl, stored);
        if (code == ANNEAL_OK || !call->failure.is_redis) return code;
        *fallback = call->failure.error;
        an_call_forget_failure(call);
        an_telemetry_record_event(
            service->settings.telemetry, "fallback",
            json_pack("{s:s, s:s, s:s}", "id", call->span.trace.span, "from", "remote store", "to", "local store"));
    }
    (void)snprintf(stored->id, sizeof stored->id, "local:%s", tid);
    pthread_mutex_lock(&service->lock);
    an_code code = add(call, stored);
    pthread_mutex_unlock(&service->lock);
    return code;
}

an_code an_tensor_store_put(an_call *call, const an_item *item, double ttl, an_stored_tensor *out, an_error *fallback) {
    int32_t longest = call->service->settings.store_ttl;
    if (ttl > longest) return an_malformed(call, "ttl_s", "this server keeps a tensor for at most %d seconds", longest);
    if (item->name && strlen(item->name) > AN_LONGEST_NAME)
        return an_malformed(call, "name", "expected at most %d bytes", AN_LONGEST_NAME);
    an_random_name name;
    AN_TRY(an_random_name_new(&name, AN_ERROR(call)));
    if (ttl <= 0) ttl = longest;
    AN_TRY(copy(out, &(an_stored_tensor){.item = *item, .expires = an_now() + ttl}, AN_ERROR(call)));
    an_code code = place(call, name.text, ttl, out, fallback);
    if (code != ANNEAL_OK) an_item_free(&out->item);
    return code;
}

an_code an_tensor_store_get(an_call *call, const char *id, an_stored_tensor *out) {
    if (is_remote(id)) return an_remote_store_get(call->service->tensor_store->remote, call, id, out);
    an_stored_tensor *stored;
    pthread_mutex_lock(&call->service->lock);
    an_code code = find(call, id, &stored);
    if (code == ANNEAL_OK) code = copy(out, stored, AN_ERROR(call));
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

an_code an_tensor_store_remove(an_call *call, const char *id) {
    if (is_remote(id)) return an_remote_store_remove(call->service->tensor_store->remote, call, id);
    an_stored_tensor *stored;
    pthread_mutex_lock(&call->service->lock);
    an_code code = find(call, id, &stored);
    if (code == ANNEAL_OK) drop(call->service, stored);
    pthread_mutex_unlock(&call->service->lock);
    return code;
}

an_code an_tensor_store_each(an_call *call, an_stored_visit_fn *visit, void *user) {
    an_service *service = call->service;
    pthread_mutex_lock(&service->lock);
    prune(service, an_now());
    for (void *at = an_table_first(&service->tensor_store->tensors); at;
         at = an_table_next(&service->tensor_store->tensors, at))
        visit(an_table_value(at), user);
    pthread_mutex_unlock(&service->lock);
    return service->tensor_store->remote ? an_remote_store_each(service->tensor_store->remote, call, visit, user)
                                         : ANNEAL_OK;
}
