#include "service/fleet/prefixes.h"

#include <stdlib.h>

#include "base/clock.h"
#include "hub/digest.h"

enum { SHORTEST_PREFIX = 128, MOST_PREFIXES = 32, MOST_CLAIMS = 4096, NAME_DIGITS = 32 };
static const double CLAIM_S = 600;

/* ---- Names ---- */

/* The cuts lie at multiples of a power of two, so a longer prompt's are among a shorter one's. Each cut's hash goes on
 * from that of the cut without its lowest bit, so it does not depend on the step. The hash must resist collisions, or a
 * caller could make up a text with the name of another's. A beginning that is less than a quarter of the prompt saves
 * too little to choose a worker by. */
json_t *an_prefixes_of(const an_order *order) {
    const anneal_request *first = order->choices;
    const char *text = first->chat_json ? first->chat_json : first->prompt;
    size_t length = text ? strlen(text) : first->token_count * sizeof *first->tokens;
    if (!text) text = (const char *)first->tokens;
    size_t step = SHORTEST_PREFIX / 2;
    while (length / step > MOST_PREFIXES) step *= 2;
    const char *salt = first->cache_salt ? first->cache_salt : "";
    an_part scope[] = {{order->model, strlen(order->model)}, {salt, strlen(salt)}};
    an_sha256 hashes[MOST_PREFIXES + 1];
    bool fine = an_hash_parts(scope, AN_COUNT(scope), &hashes[0], NULL) == ANNEAL_OK;
    json_t *names = json_array();
    for (size_t i = 1; fine && i * step <= length; i++) {
        size_t from = i & (i - 1);
        an_part parts[] = {{&hashes[from], sizeof hashes[from]}, {text + from * step, (i - from) * step}};
        fine = an_hash_parts(parts, AN_COUNT(parts), &hashes[i], NULL) == ANNEAL_OK;
        if (fine && i * step >= SHORTEST_PREFIX && i * step >= length / 4)
            (void)json_array_insert_new(names, 0, json_stringn(hashes[i].text, NAME_DIGITS));
    }
    return names;
}

/* ---- Claims ---- */

/* The first says that some worker has it, which spares the script from asking about each worker for each name. */
static json_t *add_channels(json_t *channels, const an_claims *c, const char *name) {
    channels = an_json_push(channels, json_sprintf(AN_KEYS "prefix:%s", name));
    return an_json_push(channels, json_sprintf(AN_KEYS "prefix:%s:%s", name, c->worker));
}

/* Releases the channels. */
static void change(an_claims *c, json_t *channels, bool subscribes) {
    size_t count = json_array_size(channels);
    const char **words = count ? malloc(count * sizeof *words) : NULL;
    for (size_t i = 0; words && i < count; i++) words[i] = json_string_value(json_array_get(channels, i));
    if (words && subscribes) (void)an_redis_subscribe(c->redis, &(an_call){0}, &c->subscription, words, count);
    if (words && !subscribes) an_redis_unsubscribe(c->redis, &c->subscription, words, count);
    free(words);
    json_decref(channels);
}

/* With the lock held. */
static void prune(an_claims *c) {
    freeReplyObject(an_redis_hear(&c->subscription, 0)); /* which notices that Redis has closed it */
    if (!an_is_subscribed(&c->subscription)) (void)json_object_clear(c->expiries);
    json_t *stale = json_array();
    for (void *at; (at = json_object_iter(c->expiries));) {
        bool has_expired = json_real_value(json_object_iter_value(at)) < an_now();
        if (!has_expired && json_object_size(c->expiries) <= MOST_CLAIMS) break;
        stale = add_channels(stale, c, json_object_iter_key(at));
        (void)json_object_del(c->expiries, json_object_iter_key(at));
    }
    change(c, stale, false);
}

void an_claim_prefixes(an_claims *c, const json_t *names) {
    if (!json_array_size(names)) return;
    pthread_mutex_lock(&c->lock);
    prune(c);
    if (!c->expiries) c->expiries = json_object();
    json_t *fresh = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name) continue;
        bool is_fresh = json_object_del(c->expiries, name) != 0;
        if (json_object_set_new(c->expiries, name, json_real(an_now() + CLAIM_S)) == 0 && is_fresh)
            fresh = add_channels(fresh, c, name);
    }
    change(c, fresh, true);
    pthread_mutex_unlock(&c->lock);
}

/* Its caller also sends the signs of life, so it does not wait for a claim that is under way. */
void an_prune_claims(an_claims *c) {
    if (pthread_mutex_trylock(&c->lock) != 0) return;
    prune(c);
    pthread_mutex_unlock(&c->lock);
}

void an_claims_free(an_claims *c) {
    an_subscription_drop(&c->subscription);
    json_decref(c->expiries);
    pthread_mutex_destroy(&c->lock);
}
