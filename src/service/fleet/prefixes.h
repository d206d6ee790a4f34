/* prefixes.h: which worker has the beginning of a prompt in its cache.
 *
 * Whoever has the name of a beginning can confirm a guess at it, so names are never stored. A worker subscribes to a
 * channel for each, and the script asks who listens. Subscriptions are only in Redis's memory, and go with the worker.
 */
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "service/core/redis.h"
#include "service/models/generation.h"

/* Names for the beginnings of the order's prompt, longest first. An order that goes on from another shares one, if its
 * model and its salt are the same. NULL if memory ran out. */
json_t *an_prefixes_of(const an_order *order);

/* A worker's. Set the first three fields. */
typedef struct {
    an_redis *redis;
    const char *worker;
    pthread_mutex_t lock;
    an_subscription subscription;
    json_t *expiries; /* by name, soonest first */
} an_claims;

/* A failure costs only a poorer choice of worker, so there is none to report. */
void an_claim_prefixes(an_claims *claims, const json_t *names);
/* Gives up those that have expired. */
void an_prune_claims(an_claims *claims);
void an_claims_free(an_claims *claims);
