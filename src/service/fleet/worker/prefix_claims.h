/* prefix_claims.h: how a worker says which of the names in fleet/prefixes.h it has in its cache.
 *
 * It subscribes to a channel for each, and the script asks who listens. Subscriptions are only in Redis's memory, and
 * go with the worker. */
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "service/core/redis.h"

/* Set the first three fields. */
typedef struct {
    an_redis *redis;
    const char *worker;
    pthread_mutex_t lock;
    an_redis_subscription subscription;
    json_t *expiries; /* by name, soonest first */
} an_prefix_claims;

/* A failure costs only a poorer choice of worker, so there is none to report. */
void an_prefix_claims_add(an_prefix_claims *claims, const json_t *names);
/* Gives up those that have expired. */
void an_prefix_claims_prune(an_prefix_claims *claims);
void an_prefix_claims_free(an_prefix_claims *claims);
