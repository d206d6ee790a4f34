/* worker.h: a worker of a fleet. It takes jobs from Redis, and does each through a service of its own. */
#pragma once

#include "service/core/service.h"

typedef struct an_member an_member;

typedef struct {
    const char *redis;
    int32_t replies;  /* that it makes at once */
    float takeover_s; /* another worker may take a job once this one has been silent for so long */
} an_member_settings;

/* Offers the service's backends and models, and takes jobs on threads of its own. Free `*out` even after a failure. */
an_code an_member_start(an_service *service, const an_member_settings *settings, an_member **out, an_error *error);
const char *an_member_id(const an_member *worker);
/* Takes no more jobs. */
void an_member_drain(an_member *worker);
bool an_member_is_drained(an_member *worker);
/* Stops the service, and hands the jobs that are left back to the fleet. Accepts NULL. */
void an_member_free(an_member *worker);
