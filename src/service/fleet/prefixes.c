#include "service/fleet/prefixes.h"

#include "hub/digest.h"

enum { SHORTEST_PREFIX = 128, MOST_PREFIXES = 32, NAME_DIGITS = 32 };

/* The cuts lie at multiples of a power of two, so a longer prompt's are among a shorter one's. Each cut's hash goes on
 * from that of the cut without its lowest bit, so it does not depend on the step. The hash must resist collisions, or a
 * caller could make up a text with the name of another's. A beginning that is less than a quarter of the prompt saves
 * too little to choose a worker by. */
json_t *an_prefixes_of(const an_generation_order *order) {
    const anneal_request *first = order->choices;
    const char *text = first->chat_json ? first->chat_json : first->prompt;
    size_t length = text ? strlen(text) : first->token_count * sizeof *first->tokens;
    if (!text) text = (const char *)first->tokens;
    size_t step = SHORTEST_PREFIX / 2;
    while (length / step > MOST_PREFIXES) step *= 2;
    const char *salt = first->cache_salt ? first->cache_salt : "";
    an_digest_part scope[] = {{order->model, strlen(order->model)}, {salt, strlen(salt)}};
    an_sha256 hashes[MOST_PREFIXES + 1];
    json_t *names = json_array();
    if (an_digest_parts(scope, AN_COUNT(scope), &hashes[0], NULL) != ANNEAL_OK) return names;
    for (size_t i = 1; i * step <= length; i++) {
        size_t from = i & (i - 1);
        an_digest_part parts[] = {{&hashes[from], sizeof hashes[from]}, {text + from * step, (i - from) * step}};
        if (an_digest_parts(parts, AN_COUNT(parts), &hashes[i], NULL) != ANNEAL_OK) break;
        if (i * step >= SHORTEST_PREFIX && i * step >= length / 4)
            (void)json_array_insert_new(names, 0, json_stringn(hashes[i].text, NAME_DIGITS));
    }
    return names;
}
