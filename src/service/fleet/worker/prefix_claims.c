#include "service/fleet/worker/prefix_claims.h"

#include <stdlib.h>

#include "base/clock.h"

enum { MOST_CLAIMS = 4096 };
static const double CLAIM_S = 600;

/* The first says that some worker has it, which spares the script from asking about each worker for each name. */
static json_t *add_channels(json_t *channels, const an_prefix_claims *c, const char *name) {
    channels = an_json_push(channels, json_sprintf(AN_REDIS_PREFIX "prefix:%s", name));
    return an_json_push(channels, json_sprintf(AN_REDIS_PREFIX "prefix:%s:%s", name, c->worker));
}

/* Releases the channels. */
static void change(an_prefix_claims *c, json_t *channels, bool subscribes) {
    size_t count = json_array_size(channels);
    const char **words = count ? malloc(count * sizeof *words) : NULL;
    if (words) {
        for (size_t i = 0; i < count; i++) words[i] = json_string_value(json_array_get(channels, i));
        if (subscribes)
            (void)an_redis_subscribe(c->redis, &(an_call){0}, &c->subscription, words, count);
        else
            an_redis_unsubscribe(c->redis, &c->subscription, words, count);
    }
    free(words);
    json_decref(channels);
}

/* With the lock held. */
static void prune(an_prefix_claims *c) {
    freeReplyObject(an_redis_next_message(&c->subscription, 0)); /* which notices that Redis has closed it */
    if (!an_redis_is_subscribed(&c->subscription)) (void)json_object_clear(c->expiries);
    json_t *stale = json_array();
    for (void *at = json_object_iter(c->expiries); at; at = json_object_iter(c->expiries)) {
        bool has_expired = json_real_value(json_object_iter_value(at)) < an_now();
        if (!has_expired && json_object_size(c->expiries) <= MOST_CLAIMS) break;
        stale = add_channels(stale, c, json_object_iter_key(at));
        (void)json_object_del(c->expiries, json_object_iter_key(at));
    }
    change(c, stale, false);
}

void an_prefix_claims_add(an_prefix_claims *c, const json_t *names) {
    if (!json_array_size(names)) return;
    pthread_mutex_lock(&c->lock);
    prune(c);
    if (!c->expiries) c->expiries = json_object();
    json_t *fresh = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name) continue;
        bool is_fresh = json_object_del(c->expiries, name) != 0;
        bool is_noted = json_object_set_new(c->expiries, name, json_real(an_now() + CLAIM_S)) == 0;
        if (is_noted && is_fresh) fresh = add_channels(fresh, c, name);
    }
    change(c, fresh, true);
    pthread_mutex_unlock(&c->lock);
}

/* The heartbeat thread calls this, so it must not wait for a claim that is under way. */
void an_prefix_claims_prune(an_prefix_claims *c) {
    if (pthread_mutex_trylock(&c->lock) != 0) return;
    prune(c);
    pthread_mutex_unlock(&c->lock);
}

void an_prefix_claims_free(an_prefix_claims *c) {
    an_redis_subscription_drop(&c->subscription);
    json_decref(c->expiries);
    pthread_mutex_destroy(&c->lock);
}
