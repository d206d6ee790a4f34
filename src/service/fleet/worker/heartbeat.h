/* heartbeat.h: tells the fleet that a worker and its jobs are alive, and notices the jobs that it has lost. */
#pragma once

#include "service/fleet/worker/worker_internal.h"

/* Announces the worker, and starts the thread. False if the system has no room for it. */
bool an_heartbeat_start(an_fleet_worker *worker);
/* Renews the worker's announcement now. That of a draining worker is withdrawn, so that no job waits for it. */
void an_heartbeat_announce(an_fleet_worker *worker);
/* For a worker that is draining. It may be called without a start. */
void an_heartbeat_stop(an_fleet_worker *worker);
