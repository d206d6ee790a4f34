#include "service/fleet/front/status.h"

#include "service/core/redis.h"
#include "service/core/service_internal.h"

static an_code probe(an_call *call) {
    an_redis *redis = call->service->fleet;
    AN_TRY(an_redis_run(redis, call, NULL, "probe"));
    /* Chats need the right to channels too. */
    return an_redis_do(redis, call, NULL, "PUBLISH " AN_REDIS_PREFIX "probe 0");
}

an_code an_front_check_ready(an_call *call) {
    if (probe(call) == ANNEAL_OK) return ANNEAL_OK;
    const char *code = call->failure.redis_code;
    /* ERR is the code of every error that has none of its own, so it tells nothing. */
    if (code[0] && strcmp(code, "ERR") != 0)
        return an_refuse(call, AN_ABSENT, "the fleet's Redis refuses work (%s)", code);
    return an_refuse(call, AN_ABSENT, "the fleet's Redis does not answer, or refuses work");
}

static double started(const json_t *worker) { return json_number_value(json_object_get(worker, "started")); }

/* Oldest first. An announcement that cannot be read is left out. */
static json_t *read_workers(const redisReply *texts) {
    json_t *workers = json_array();
    for (size_t i = 0; i < texts->elements; i++) {
        const redisReply *text = texts->element[i];
        json_t *worker;
        if (an_json_parse(an_redis_text(text), text->len, 0, &worker, &(json_error_t){0}) != ANNEAL_OK) continue;
        size_t at = 0;
        while (at < json_array_size(workers) && started(json_array_get(workers, at)) < started(worker)) at++;
        (void)json_array_insert_new(workers, at, worker);
    }
    return workers;
}

static uint64_t figure(const redisReply *reply, size_t index) {
    return (uint64_t)an_redis_element(reply, index)->integer;
}

an_code an_front_status(an_call *call, an_usage *usage, json_t **workers) {
    /* The elements of the script's reply */
    enum { WORKERS, PENDING, EXECUTING, ADMITTED, TURNED_AWAY, KERNELS, MODELS, KERNEL_BYTES, SUBMISSIONS };
    usage->is_front = true;
    redisReply *reply;
    AN_TRY(an_redis_run(call->service->fleet, call, &reply, "status"));
    usage->workers = an_redis_element(reply, WORKERS)->elements;
    usage->pending = figure(reply, PENDING);
    usage->executing = figure(reply, EXECUTING);
    usage->admitted = figure(reply, ADMITTED);
    usage->turned_away = figure(reply, TURNED_AWAY);
    usage->kernels = figure(reply, KERNELS);
    usage->models = figure(reply, MODELS);
    usage->leases = usage->kernels + usage->models;
    usage->kernel_bytes = figure(reply, KERNEL_BYTES);
    usage->submissions = figure(reply, SUBMISSIONS);
    if (workers) *workers = read_workers(an_redis_element(reply, WORKERS));
    freeReplyObject(reply);
    return workers && !*workers ? an_no_memory(AN_ERROR(call)) : ANNEAL_OK;
}
