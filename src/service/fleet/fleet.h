/* fleet.h: fronts and workers that share a Redis. A service with `redis` in its settings is a front: its kernels,
 * submissions and replies are then jobs that workers take. */
#pragma once

#include "base/json.h"
#include "service/core/call.h"

/* ---- A front ---- */

/* Fails if it is a front whose Redis does not answer, or would refuse a job. */
an_code an_check_fleet(an_call *call);
/* Overwrites the figures that are the fleet's, and describes the workers; `workers` may be NULL. */
an_code an_fleet_status(an_call *call, an_usage *usage, json_t **workers);

/* ---- A worker ---- */

typedef struct an_member an_member;

typedef struct {
    const char *redis;
    int32_t replies;  /* that it makes at once */
    float takeover_s; /* a job is another's to take once its worker has been silent for so long */
} an_member_settings;

/* Offers the service's backends and models, and takes jobs on threads of its own. Free `*out` even after a failure. */
an_code an_member_start(an_service *service, const an_member_settings *settings, an_member **out, an_error *error);
const char *an_member_id(const an_member *member);
/* Takes no more jobs. */
void an_member_drain(an_member *member);
bool an_member_is_drained(an_member *member);
/* Stops the service, and hands the jobs that are left back to the fleet. Accepts NULL. */
void an_member_free(an_member *member);
