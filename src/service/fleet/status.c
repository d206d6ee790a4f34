/* status.c: what the workers have announced, and the fleet's load. */
#include <stdlib.h>

#include "service/fleet/fleet.h"
#include "service/fleet/front.h"

an_code an_check_fleet(an_call *call) {
    an_redis *redis = call->service->fleet;
    if (!redis) return ANNEAL_OK;
    AN_TRY(an_redis_run(redis, call, NULL, "probe"));
    return an_redis_do(redis, call, NULL, "PUBLISH " AN_KEYS "probe 0"); /* chats need the right to channels too */
}

/* Oldest first. One that cannot be read is of no use to anyone. */
static json_t *read_workers(const redisReply *texts) {
    json_t *workers = json_array(), *worker;
    for (size_t i = 0; i < texts->elements; i++) {
        if (an_json_parse(an_reply_text(texts->element[i]), texts->element[i]->len, 0, &worker, &(json_error_t){0}) !=
            ANNEAL_OK)
            continue;
        size_t at = 0;
        double started = json_number_value(json_object_get(worker, "started"));
        while (at < json_array_size(workers) &&
               json_number_value(json_object_get(json_array_get(workers, at), "started")) < started)
            at++;
        (void)json_array_insert_new(workers, at, worker);
    }
    return workers;
}

an_code an_fleet_status(an_call *call, an_usage *usage, json_t **workers) {
    redisReply *reply;
    AN_TRY(an_redis_run(call->service->fleet, call, &reply, "status"));
    uint64_t figures[9];
    for (size_t i = 0; i < AN_COUNT(figures); i++) figures[i] = (uint64_t)an_reply_at(reply, i)->integer;
    usage->workers = an_reply_at(reply, 0)->elements;
    usage->pending = figures[1], usage->executing = figures[2], usage->admitted = figures[3],
    usage->turned_away = figures[4];
    usage->kernels = figures[5], usage->models = figures[6], usage->leases = figures[5] + figures[6];
    usage->kernel_bytes = figures[7], usage->submissions = figures[8];
    if (workers) *workers = read_workers(an_reply_at(reply, 0));
    freeReplyObject(reply);
    return workers && !*workers ? an_no_memory(AN_ERROR(call)) : ANNEAL_OK;
}
