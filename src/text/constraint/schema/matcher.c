/* matcher.c: brackets, commas, white space and literals. */
#include "text/constraint/schema/matcher.h"

#include <stdlib.h>

enum { INDENT_STEP = 4, WIDEST_GAP = 64 };

static const char *const LITERALS[] = {[AN_IS_NULL] = "null", [AN_IS_TRUE] = "true", [AN_IS_FALSE] = "false"};

static bool enter(an_json_state *s, an_json_phase phase) {
    s->phase = (uint8_t)phase;
    s->gap = 0;
    s->line = false;
    return true;
}

/* Puts a copy of the level in its place, with no readings yet, and gives the room for them. */
static an_reading *renew_level(an_json_state *s, an_trail *trail, an_level **out) {
    *out = an_trail_take(trail, sizeof **out + s->level->reading_count * sizeof(an_reading));
    if (!*out) return NULL;
    **out = *s->level;
    (*out)->readings = (an_reading *)(*out + 1);
    (*out)->reading_count = 0;
    s->level = *out;
    return (an_reading *)(*out + 1);
}

static bool start(an_json_state *s, const an_rule *rule, bool inside, an_trail *trail) {
    *s = (an_json_state){.level = &(an_level){.reading_count = 1, .inside = inside}};
    an_level *level;
    an_reading *readings = renew_level(s, trail, &level);
    if (readings) readings[level->reading_count++] = (an_reading){.inner = rule};
    s->level = level;
    return readings != NULL;
}

bool an_json_start(an_json_state *s, const an_rule *rule, an_trail *trail) { return start(s, rule, false, trail); }

bool an_json_start_inside(an_json_state *s, const an_rule *rule, an_trail *trail) {
    return start(s, rule, true, trail);
}

/* ---- Members ---- */

/* Listed properties come in the schema's order, so to write one is to pass over all before it. */
bool an_may_name(const an_level *level, const an_reading *object, uint32_t word) {
    const an_shape *shape = object->shape;
    const an_word *name = &shape->words[word];
    if (!name->value->possible || name->later >= object->left) return false;
    if (name->required_later + name->required != object->missing) return false;
    uint32_t count = level->count + 1;
    return count + name->required_later <= shape->most &&
           (count + name->later >= shape->least || an_takes_others(shape));
}

static bool may_grow(const an_level *level, const an_reading *reading) {
    if (level->count >= reading->shape->most) return false;
    if (!level->is_object) return an_item_rule(reading->shape, level->count)->possible;
    return reading->left || an_may_name_other(reading);
}

static bool may_close(const an_level *level, const an_reading *reading) {
    return level->count >= reading->shape->least && !reading->missing;
}

static bool some_may(const an_level *level, bool (*may)(const an_level *, const an_reading *)) {
    for (uint32_t i = 0; i < level->reading_count; i++)
        if (may(level, &level->readings[i])) return true;
    return false;
}

/* Keeps the readings that take one more member. */
static bool begin_member(an_json_state *s, an_trail *trail) {
    const an_level *old = s->level;
    an_level *level;
    an_reading *readings = renew_level(s, trail, &level);
    if (!readings) return false;
    if (!old->count) level->indent = s->line ? s->gap : 0;
    for (const an_reading *reading = old->readings; reading < old->readings + old->reading_count; reading++) {
        if (!may_grow(old, reading)) continue;
        readings[level->reading_count] = *reading;
        readings[level->reading_count++].inner = old->is_object ? NULL : an_item_rule(reading->shape, old->count);
    }
    return level->reading_count > 0;
}

static bool close_level(an_json_state *s, an_trail *trail) {
    const an_level *level = s->level;
    an_reading *closed = an_trail_take(trail, level->reading_count * sizeof *closed);
    uint32_t count = 0;
    for (uint32_t i = 0; closed && i < level->reading_count; i++)
        if (may_close(level, &level->readings[i])) closed[count++] = level->readings[i];
    s->level = level->outer;
    return an_set_leaf(s, closed, count) && an_json_end_value(s, trail);
}

static int by_address(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)(*(const an_rule *const *)a), second = (uintptr_t)(*(const an_rule *const *)b);
    return (first > second) - (first < second);
}

static int by_rule(const void *rule, const void *reading) {
    return by_address(rule, &((const an_reading *)reading)->shape->rule);
}

bool an_json_end_value(an_json_state *s, an_trail *trail) {
    const an_level *old = s->level;
    if (!old->depth) return enter(s, AN_JSON_DONE);
    an_level *level;
    an_reading *readings = renew_level(s, trail, &level);
    if (!readings) return false;
    level->count++;
    trail->work += old->reading_count;
    for (const an_reading *reading = old->readings; reading < old->readings + old->reading_count; reading++)
        if (bsearch(&reading->inner, s->leaf, s->leaf_count, sizeof *s->leaf, by_rule))
            readings[level->reading_count++] = *reading;
    return enter(s, AN_JSON_AFTER);
}

/* ---- Keys ---- */

static bool begin_key(an_json_state *s, an_trail *trail) {
    s->leaf_count = s->level->reading_count;
    an_reading *leaf = an_next_leaf(s, trail);
    if (!leaf) return false;
    for (uint32_t i = 0; i < s->leaf_count; i++) {
        leaf[i] = s->level->readings[i];
        leaf[i].first = 0;
        leaf[i].last = leaf[i].shape->word_count;
    }
    *s = (an_json_state){s->level, leaf, s->leaf_count, .phase = AN_JSON_TEXT, .in_key = true};
    return true;
}

/* Makes the reading wait for the value of the key that has been written. */
static bool take_key(const an_json_state *s, an_reading *reading) {
    const an_shape *shape = reading->shape;
    uint32_t word = reading->first;
    reading->inner = shape->others;
    if (word == reading->last || shape->words[word].length != s->length) return an_may_name_other(reading);
    if (!an_may_name(s->level, reading, word)) return false;
    reading->missing = shape->words[word].required_later;
    reading->left = shape->words[word].later;
    reading->inner = shape->words[word].value;
    return true;
}

bool an_json_end_key(an_json_state *s, an_trail *trail) {
    for (const an_key *key = s->level->keys; key; key = key->earlier)
        if (key->hash == s->hash) return false;
    an_level *level;
    an_key *key = an_trail_take(trail, sizeof *key);
    an_reading *readings = renew_level(s, trail, &level);
    if (!key || !readings) return false;
    *key = (an_key){level->keys, s->hash};
    level->keys = key;
    for (uint32_t i = 0; i < s->leaf_count; i++) {
        readings[level->reading_count] = s->leaf[i];
        level->reading_count += take_key(s, &readings[level->reading_count]);
    }
    s->in_key = false;
    return level->reading_count && enter(s, AN_JSON_COLON);
}

/* ---- Values ---- */

static an_json_kind kind_begun_by(uint8_t byte) {
    switch (byte) {
    case 'n': return AN_IS_NULL;
    case 't': return AN_IS_TRUE;
    case 'f': return AN_IS_FALSE;
    case '"': return AN_IS_STRING;
    case '[': return AN_IS_ARRAY;
    case '{': return AN_IS_OBJECT;
    default: return byte == '-' || (byte >= '0' && byte <= '9') ? AN_IS_NUMBER : AN_JSON_KINDS;
    }
}

/* Sorts the rules that the level's readings expect, drops those that repeat, and counts the rest. */
static uint32_t expected_rules(const an_level *level, const an_rule **rules) {
    for (uint32_t i = 0; i < level->reading_count; i++) rules[i] = level->readings[i].inner;
    if (level->reading_count > 1) qsort(rules, level->reading_count, sizeof(an_rule *), by_address);
    uint32_t count = 0;
    for (uint32_t i = 0; i < level->reading_count; i++)
        if (!count || rules[count - 1] != rules[i]) rules[count++] = rules[i];
    return count;
}

/* Counts the rule's shapes of this kind, and with `out` also makes a reading of each. */
static uint32_t read_shapes(const an_rule *rule, an_json_kind kind, an_reading *out) {
    uint32_t count = 0;
    for (size_t i = 0; i < rule->count; i++) {
        const an_shape *shape = &rule->shapes[i];
        if (shape->kind != kind) continue;
        if (out)
            out[count] = (an_reading){shape, .last = shape->word_count, .missing = shape->required_count,
                                      .left = shape->possible_count};
        count++;
    }
    return count;
}

/* Makes the leaf of the shapes of this kind that any reading of the level expects. */
static bool expect(an_json_state *s, an_json_kind kind, an_trail *trail) {
    const an_level *level = s->level;
    const an_rule **rules = an_trail_take(trail, level->reading_count * sizeof(an_rule *));
    if (!rules) return false;
    uint32_t rule_count = expected_rules(level, rules), count = 0;
    s->leaf_count = 0;
    for (uint32_t i = 0; i < rule_count; i++) {
        s->leaf_count += read_shapes(rules[i], kind, NULL);
        trail->work += rules[i]->count;
    }
    an_reading *leaf = an_next_leaf(s, trail);
    for (uint32_t i = 0; leaf && i < rule_count; i++) count += read_shapes(rules[i], kind, leaf + count);
    return an_set_leaf(s, leaf, count);
}

static bool open_level(an_json_state *s, bool is_object, an_trail *trail) {
    an_level *level = an_trail_take(trail, sizeof *level);
    if (!level) return false;
    *level = (an_level){s->level, s->leaf, NULL, s->leaf_count, s->level->depth + 1, .is_object = is_object};
    level->inside = s->level->inside;
    s->level = level;
    return enter(s, AN_JSON_AFTER);
}

static bool begin_value(an_json_state *s, uint8_t byte, an_trail *trail) {
    an_json_kind kind = kind_begun_by(byte);
    if (kind == AN_JSON_KINDS || !expect(s, kind, trail)) return false;
    *s = (an_json_state){s->level, s->leaf, s->leaf_count, .phase = AN_JSON_TEXT};
    if (kind >= AN_IS_ARRAY) return open_level(s, kind == AN_IS_OBJECT, trail);
    if (kind == AN_IS_STRING) return true;
    s->phase = kind == AN_IS_NUMBER ? AN_JSON_SIGN : AN_JSON_LITERAL;
    return an_json_step(s, byte, trail);
}

static bool step_literal(an_json_state *s, uint8_t byte, an_trail *trail) {
    const char *text = LITERALS[s->leaf->shape->kind];
    return byte == (uint8_t)text[s->length++] && (text[s->length] || an_json_end_value(s, trail));
}

/* ---- Between values ---- */

/* A gap is one space, or a newline and an indent to suit the depth. It stands only where printers put one. */
static bool add_gap(an_json_state *s, uint8_t byte) {
    const an_level *level = s->level;
    if (!level->depth || s->phase == AN_JSON_COLON) return false;
    size_t widest = an_min(1 + INDENT_STEP * (level->depth + level->inside), WIDEST_GAP);
    if (s->gap++) return s->line && byte != '\n' && s->gap <= widest;
    s->line = byte == '\n';
    if (byte == '\t' || (s->line && level->is_object && s->phase == AN_JSON_VALUE)) return false;
    return s->phase != AN_JSON_AFTER || !level->count || some_may(level, may_close);
}

/* After an opening bracket, or a member. */
static bool step_after(an_json_state *s, uint8_t byte, an_trail *trail) {
    bool is_object = s->level->is_object;
    if (byte == (is_object ? '}' : ']')) return close_level(s, trail);
    if (s->level->count)
        return byte == ',' && !s->gap && begin_member(s, trail) && enter(s, is_object ? AN_JSON_KEY : AN_JSON_VALUE);
    if (is_object) return byte == '"' && begin_member(s, trail) && begin_key(s, trail);
    return begin_member(s, trail) && begin_value(s, byte, trail);
}

bool an_json_step(an_json_state *s, uint8_t byte, an_trail *trail) {
    trail->work += s->phase > AN_JSON_DONE ? s->leaf_count : s->level->reading_count;
    if (trail->work > AN_MOST_TRAIL_WORK) trail->failed = trail->past_limit = true;
    if (trail->failed) return false;
    if (s->phase >= AN_JSON_SIGN) return an_json_step_number(s, byte, trail);
    if (s->phase >= AN_JSON_TEXT) return an_json_step_string(s, byte, trail);
    if (s->phase < AN_JSON_DONE && (byte == ' ' || byte == '\n' || byte == '\t')) return add_gap(s, byte);
    switch (s->phase) {
    case AN_JSON_VALUE: return begin_value(s, byte, trail);
    case AN_JSON_KEY: return byte == '"' && begin_key(s, trail);
    case AN_JSON_COLON: return byte == ':' && enter(s, AN_JSON_VALUE);
    case AN_JSON_AFTER: return step_after(s, byte, trail);
    case AN_JSON_LITERAL: return step_literal(s, byte, trail);
    default: return false;
    }
}

bool an_json_may_end(const an_json_state *s) {
    for (uint32_t i = 0; s->phase >= AN_JSON_SIGN && !s->level->depth && i < s->leaf_count; i++)
        if (an_number_may_end(s, &s->leaf[i])) return true;
    return s->phase == AN_JSON_DONE;
}

int an_json_usual_gap(const an_json_state *s) {
    const an_level *level = s->level;
    if (!level->depth || s->phase == AN_JSON_COLON || s->phase >= AN_JSON_DONE) return 0;
    if (s->phase == AN_JSON_VALUE && level->is_object) return s->gap ? 0 : ' ';
    if (s->phase == AN_JSON_AFTER && !level->count) return !s->gap && level->outer->indent ? -1 : 0;
    if (s->phase == AN_JSON_AFTER) return level->indent && !s->gap && !some_may(level, may_grow) ? -1 : 0;
    if (!s->gap) return level->indent ? '\n' : ' ';
    return s->line && s->gap < level->indent ? ' ' : 0;
}
