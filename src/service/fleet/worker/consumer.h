/* consumer.h: reads a worker's queues. It asks for a job only when it has room, which balances the fleet's load. */
#pragma once

#include "service/fleet/worker/worker_internal.h"

/* Takes over `queues`, an array of names. Free the consumer even after a failure. */
bool an_consumer_prepare(an_consumer *consumer, an_fleet_worker *worker, json_t *queues, size_t capacity);
/* Its thread ends once the worker is draining. */
bool an_consumer_start(an_consumer *consumer);
void an_consumer_free(an_consumer *consumer);
