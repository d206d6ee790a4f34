#include "service/fleet/front/front.h"

#include "service/core/redis.h"
#include "service/core/service_internal.h"
#include "service/fleet/front/catalog.h"
#include "service/fleet/front/evaluate.h"
#include "service/fleet/front/generation.h"
#include "service/fleet/front/lease.h"
#include "service/fleet/front/models.h"
#include "service/fleet/front/status.h"
#include "service/fleet/protocol.h"

static an_code open_redis(an_service *service, an_error *error) {
    const an_service_settings *s = &service->settings;
    if (s->model_count || s->model_dir || s->remotes || strstr(s->backend, "remote:"))
        return an_fail(error, ANNEAL_INVALID, "a front runs nothing itself: give models and backends to its workers");
    return an_redis_open(s->redis, AN_FLEET_SCRIPT, s->telemetry, &service->fleet, error);
}

static void close_redis(an_service *service) { an_redis_close(service->fleet); }

/* All that can expire is in Redis, whose scripts remove it. */
static void tidy(an_service *service) { (void)service; }

const an_service_ops an_front_ops = {
    .open = open_redis,
    .close = close_redis,
    .tidy = tidy,
    .check_ready = an_front_check_ready,
    .status = an_front_status,
    .lease_new = an_front_lease_new,
    .lease_new_unshared = an_front_lease_new_unshared,
    .lease_free = an_front_lease_free,
    .catalog_enter = an_front_catalog_enter,
    .catalog_find = an_front_catalog_find,
    .catalog_remove = an_front_catalog_remove,
    .catalog_each = an_front_catalog_each,
    .evaluate = an_front_evaluate,
    .reset_state = an_front_reset_state,
    .submission_start = an_front_submission_start,
    .submission_find = an_front_submission_find,
    .submission_cancel = an_front_submission_cancel,
    .models_each = an_front_models_each,
    .models_each_loaded = an_front_models_each_loaded,
    .models_describe = an_front_models_describe,
    .models_load = an_front_models_load,
    .models_unload = an_front_models_unload,
    .models_switch = an_front_models_switch,
    .models_save_preferences = an_front_models_save_preferences,
    .generation_start = an_front_generation_start,
    .generation_next = an_front_generation_next,
    .generation_free = an_front_generation_free,
    .generation_count_tokens = an_front_generation_count_tokens,
};
