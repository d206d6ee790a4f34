/* worker.h: a worker of a fleet. It takes jobs from Redis, and does each through a service of its own. */
#pragma once

#include "service/service.h"

typedef struct an_fleet_worker an_fleet_worker;

typedef struct {
    const char *redis;
    int32_t replies;  /* that it makes at once */
    float takeover_s; /* another worker may take a job once this one has been silent for so long */
} an_fleet_worker_settings;

/* Offers the service's backends and models, and takes jobs on threads of its own. Free `*out` even after a failure. */
an_code an_fleet_worker_start(an_service *service, const an_fleet_worker_settings *settings, an_fleet_worker **out,
                              an_error *error);
const char *an_fleet_worker_id(const an_fleet_worker *worker);
/* Takes no more jobs. */
void an_fleet_worker_drain(an_fleet_worker *worker);
bool an_fleet_worker_is_drained(an_fleet_worker *worker);
/* Stops the service, and hands the jobs that are left back to the fleet. Accepts NULL. */
void an_fleet_worker_free(an_fleet_worker *worker);
