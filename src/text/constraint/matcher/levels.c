#include "text/constraint/matcher/levels.h"

#include <stdlib.h>

an_json_reading *an_json_renew_level(an_json_state *s, an_trail *trail, an_json_level **out) {
    *out = an_trail_take(trail, sizeof **out + s->level->reading_count * sizeof(an_json_reading));
    if (!*out) return NULL;
    **out = *s->level;
    (*out)->readings = (an_json_reading *)(*out + 1);
    (*out)->reading_count = 0;
    s->level = *out;
    return (an_json_reading *)(*out + 1);
}

/* Listed properties come in the schema's order, so to write one is to pass over all before it. */
bool an_json_may_name(const an_json_level *level, const an_json_reading *object, uint32_t word) {
    const an_schema_shape *shape = object->shape;
    const an_schema_word *name = &shape->words[word];
    if (!name->value->possible || name->later >= object->left) return false;
    if (name->required_later + name->required != object->missing) return false;
    uint32_t count = level->count + 1;
    return count + name->required_later <= shape->most &&
           (count + name->later >= shape->least || an_schema_takes_others(shape));
}

int an_json_compare_rules(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)(*(const an_schema_rule *const *)a),
              second = (uintptr_t)(*(const an_schema_rule *const *)b);
    return (first > second) - (first < second);
}

static int by_rule(const void *rule, const void *reading) {
    return an_json_compare_rules(rule, &((const an_json_reading *)reading)->shape->rule);
}

bool an_json_end_value(an_json_state *s, an_trail *trail) {
    const an_json_level *old = s->level;
    if (!old->depth) {
        an_json_enter(s, AN_JSON_DONE);
        return true;
    }
    an_json_level *level;
    an_json_reading *readings = an_json_renew_level(s, trail, &level);
    if (!readings) return false;
    level->count++;
    trail->work += old->reading_count;
    for (const an_json_reading *reading = old->readings; reading < old->readings + old->reading_count; reading++)
        if (bsearch(&reading->inner, s->leaf, s->leaf_count, sizeof *s->leaf, by_rule))
            readings[level->reading_count++] = *reading;
    an_json_enter(s, AN_JSON_AFTER);
    return true;
}

/* Makes the reading wait for the value of the key that has been written. */
static bool take_key(const an_json_state *s, an_json_reading *reading) {
    const an_schema_shape *shape = reading->shape;
    uint32_t word = reading->first;
    reading->inner = shape->others;
    if (word == reading->last || shape->words[word].length != s->length) return an_json_may_name_other(reading);
    if (!an_json_may_name(s->level, reading, word)) return false;
    reading->missing = shape->words[word].required_later;
    reading->left = shape->words[word].later;
    reading->inner = shape->words[word].value;
    return true;
}

bool an_json_end_key(an_json_state *s, an_trail *trail) {
    for (const an_json_key *key = s->level->keys; key; key = key->earlier)
        if (key->hash == s->hash) return false;
    an_json_level *level;
    an_json_key *key = an_trail_take(trail, sizeof *key);
    an_json_reading *readings = an_json_renew_level(s, trail, &level);
    if (!key || !readings) return false;
    *key = (an_json_key){level->keys, s->hash};
    level->keys = key;
    for (uint32_t i = 0; i < s->leaf_count; i++) {
        readings[level->reading_count] = s->leaf[i];
        if (take_key(s, &readings[level->reading_count])) level->reading_count++;
    }
    s->in_key = false;
    an_json_enter(s, AN_JSON_COLON);
    return level->reading_count > 0;
}
