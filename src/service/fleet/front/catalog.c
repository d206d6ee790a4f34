#include "service/fleet/front/catalog.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "service/core/redis.h"
#include "service/core/service_internal.h"
#include "service/fleet/lease_record.h"
#include "service/fleet/protocol.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"

an_code an_front_catalog_enter(an_call *call, an_lease *lease, bool *replaced) {
    const an_service_settings *settings = &call->service->settings;
    an_buffer record = {0};
    redisReply *reply = NULL;
    an_json_write(&record, an_lease_record_write(lease));
    an_code code = record.failed ? an_no_memory(AN_ERROR(call))
                                 : an_redis_run(call->service->fleet, call, &reply, "enter %s %s %s %s %lld %d %lld",
                                                an_catalog_key(lease->catalog), lease->name, lease->source.text,
                                                record.data, (long long)lease->compiled->bytes, settings->max_kernels,
                                                (long long)settings->kernel_memory);
    an_buffer_free(&record);
    AN_TRY(code);
    *replaced = strcmp(an_redis_text(reply), "replaced") == 0;
    if (strcmp(an_redis_text(reply), "many") == 0)
        code =
            an_refuse(call, AN_TOO_LARGE, "the fleet holds %d kernels and models, which is its limit: free one first",
                      settings->max_kernels);
    if (strcmp(an_redis_text(reply), "large") == 0)
        code = an_refuse(call, AN_TOO_LARGE, "the fleet's kernels would pass the limit of %" PRIu64 " bytes",
                         settings->kernel_memory);
    freeReplyObject(reply);
    lease->owns_source = code != ANNEAL_OK; /* once it is entered, the catalog keeps the source */
    return code;
}

static uint64_t figure(const redisReply *entry, size_t index) {
    return strtoull(an_redis_text(an_redis_element(entry, index)), NULL, 10);
}

static an_code read_entry(an_call *call, an_catalog catalog, const char *name, const redisReply *entry,
                          an_lease **out) {
    const redisReply *text = an_redis_element(entry, 0);
    json_t *record = NULL;
    *out = NULL;
    if (!text->str) return ANNEAL_OK;
    if (an_json_parse(text->str, text->len, 0, &record, &(json_error_t){0}) == ANNEAL_NO_MEMORY)
        return an_no_memory(AN_ERROR(call));
    an_code code = an_lease_record_read(call, record, out);
    json_decref(record);
    AN_TRY(code);
    (void)snprintf((*out)->name, sizeof(*out)->name, "%s", name);
    (*out)->catalog = catalog;
    (*out)->stats = (an_lease_stats){.counts = {figure(entry, 1), figure(entry, 2)},
                                     .nanoseconds = {figure(entry, 3) * 1000, figure(entry, 4) * 1000},
                                     .last_ms = (int64_t)figure(entry, 5)};
    return ANNEAL_OK;
}

an_code an_front_catalog_find(an_call *call, an_catalog catalog, const char *name, an_lease **out) {
    redisReply *reply;
    *out = NULL;
    AN_TRY(an_redis_run(call->service->fleet, call, &reply, "find %s %s", an_catalog_key(catalog), name));
    an_code code = read_entry(call, catalog, name, reply, out);
    freeReplyObject(reply);
    return code;
}

an_code an_front_catalog_remove(an_call *call, an_catalog catalog, const char *name, bool *found) {
    redisReply *reply;
    AN_TRY(an_redis_run(call->service->fleet, call, &reply, "remove %s %s", an_catalog_key(catalog), name));
    *found = reply->integer != 0;
    freeReplyObject(reply);
    return ANNEAL_OK;
}

an_code an_front_catalog_each(an_call *call, an_catalog catalog, an_lease_visit_fn *visit, void *user) {
    redisReply *reply;
    AN_TRY(an_redis_run(call->service->fleet, call, &reply, "list %s", an_catalog_key(catalog)));
    an_code code = ANNEAL_OK;
    for (size_t i = 0; code == ANNEAL_OK && i < reply->elements; i++) {
        an_lease *lease;
        code = read_entry(call, catalog, an_redis_text(an_redis_element(reply->element[i], 0)),
                          an_redis_element(reply->element[i], 1), &lease);
        if (lease) visit(lease, user);
        an_lease_release(lease);
    }
    freeReplyObject(reply);
    return code;
}
