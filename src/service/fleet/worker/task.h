/* task.h: one job on a worker, from its start to its recorded end. A job may run twice, but only the worker that has
 * its current turn can record a result. */
#pragma once

#include "service/fleet/worker/worker_internal.h"

/* Starts the job of a queue's entry if it is still to be done, does it, and records its result. */
void an_fleet_task_run(an_fleet_worker *worker, const char *queue, const char *entry, const char *id);
