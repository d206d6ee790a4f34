/* matcher.c: brackets, commas, white space and literals. */
#include "text/constraint/matcher/matcher.h"

#include <stdlib.h>

#include "text/constraint/matcher/levels.h"
#include "text/constraint/matcher/match_number.h"
#include "text/constraint/matcher/match_string.h"

enum { INDENT_STEP = 4, WIDEST_GAP = 64 };

static const char *const LITERALS[] = {[AN_IS_NULL] = "null", [AN_IS_TRUE] = "true", [AN_IS_FALSE] = "false"};

static bool start(an_json_state *s, const an_schema_rule *rule, bool inside, an_trail *trail) {
    *s = (an_json_state){.level = &(an_json_level){.reading_count = 1, .inside = inside}};
    an_json_level *level;
    an_json_reading *readings = an_json_renew_level(s, trail, &level);
    if (readings) readings[level->reading_count++] = (an_json_reading){.inner = rule};
    s->level = level;
    return readings != NULL;
}

bool an_json_start(an_json_state *s, const an_schema_rule *rule, an_trail *trail) {
    return start(s, rule, false, trail);
}

bool an_json_start_inside(an_json_state *s, const an_schema_rule *rule, an_trail *trail) {
    return start(s, rule, true, trail);
}

/* ---- Members ---- */

static bool may_grow(const an_json_level *level, const an_json_reading *reading) {
    if (level->count >= reading->shape->most) return false;
    if (!level->is_object) return an_schema_item_rule(reading->shape, level->count)->possible;
    return reading->left || an_json_may_name_other(reading);
}

static bool may_close(const an_json_level *level, const an_json_reading *reading) {
    return level->count >= reading->shape->least && !reading->missing;
}

static bool some_may(const an_json_level *level, bool (*may)(const an_json_level *, const an_json_reading *)) {
    for (uint32_t i = 0; i < level->reading_count; i++)
        if (may(level, &level->readings[i])) return true;
    return false;
}

/* Keeps the readings that take one more member. */
static bool begin_member(an_json_state *s, an_trail *trail) {
    const an_json_level *old = s->level;
    an_json_level *level;
    an_json_reading *readings = an_json_renew_level(s, trail, &level);
    if (!readings) return false;
    if (!old->count) level->indent = s->line ? s->gap : 0;
    for (const an_json_reading *reading = old->readings; reading < old->readings + old->reading_count; reading++) {
        if (!may_grow(old, reading)) continue;
        readings[level->reading_count] = *reading;
        readings[level->reading_count].inner = old->is_object ? NULL : an_schema_item_rule(reading->shape, old->count);
        level->reading_count++;
    }
    return level->reading_count > 0;
}

static bool close_level(an_json_state *s, an_trail *trail) {
    const an_json_level *level = s->level;
    an_json_reading *closed = an_trail_take(trail, level->reading_count * sizeof *closed);
    if (!closed) return false;
    uint32_t count = 0;
    for (uint32_t i = 0; i < level->reading_count; i++)
        if (may_close(level, &level->readings[i])) closed[count++] = level->readings[i];
    s->level = level->outer;
    return an_json_set_leaf(s, closed, count) && an_json_end_value(s, trail);
}

/* ---- Keys ---- */

static bool begin_key(an_json_state *s, an_trail *trail) {
    s->leaf_count = s->level->reading_count;
    an_json_reading *leaf = an_json_next_leaf(s, trail);
    if (!leaf) return false;
    for (uint32_t i = 0; i < s->leaf_count; i++) {
        leaf[i] = s->level->readings[i];
        leaf[i].first = 0;
        leaf[i].last = leaf[i].shape->word_count;
    }
    *s = (an_json_state){s->level, leaf, s->leaf_count, .phase = AN_JSON_TEXT, .in_key = true};
    return true;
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
static uint32_t expected_rules(const an_json_level *level, const an_schema_rule **rules) {
    for (uint32_t i = 0; i < level->reading_count; i++) rules[i] = level->readings[i].inner;
    if (level->reading_count > 1) qsort(rules, level->reading_count, sizeof(an_schema_rule *), an_json_compare_rules);
    uint32_t count = 0;
    for (uint32_t i = 0; i < level->reading_count; i++)
        if (!count || rules[count - 1] != rules[i]) rules[count++] = rules[i];
    return count;
}

/* Counts the rule's shapes of this kind, and with `out` also makes a reading of each. */
static uint32_t read_shapes(const an_schema_rule *rule, an_json_kind kind, an_json_reading *out) {
    uint32_t count = 0;
    for (size_t i = 0; i < rule->count; i++) {
        const an_schema_shape *shape = &rule->shapes[i];
        if (shape->kind != kind) continue;
        if (out)
            out[count] = (an_json_reading){shape, .last = shape->word_count, .missing = shape->required_count,
                                           .left = shape->possible_count};
        count++;
    }
    return count;
}

/* Makes the leaf of the shapes of this kind that any reading of the level expects. */
static bool expect(an_json_state *s, an_json_kind kind, an_trail *trail) {
    const an_json_level *level = s->level;
    const an_schema_rule **rules = an_trail_take(trail, level->reading_count * sizeof(an_schema_rule *));
    if (!rules) return false;
    uint32_t rule_count = expected_rules(level, rules), count = 0;
    s->leaf_count = 0;
    for (uint32_t i = 0; i < rule_count; i++) {
        s->leaf_count += read_shapes(rules[i], kind, NULL);
        trail->work += rules[i]->count;
    }
    an_json_reading *leaf = an_json_next_leaf(s, trail);
    if (!leaf) return false;
    for (uint32_t i = 0; i < rule_count; i++) count += read_shapes(rules[i], kind, leaf + count);
    return an_json_set_leaf(s, leaf, count);
}

static bool open_level(an_json_state *s, bool is_object, an_trail *trail) {
    an_json_level *level = an_trail_take(trail, sizeof *level);
    if (!level) return false;
    *level = (an_json_level){s->level, s->leaf, NULL, s->leaf_count, s->level->depth + 1, .is_object = is_object};
    level->inside = s->level->inside;
    s->level = level;
    an_json_enter(s, AN_JSON_AFTER);
    return true;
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
    if (byte != (uint8_t)text[s->length]) return false;
    s->length++;
    return text[s->length] || an_json_end_value(s, trail);
}

/* A number has no last byte of its own: it ends at the first one that belongs to what follows. */
static bool step_number(an_json_state *s, uint8_t byte, an_trail *trail) {
    bool ends = byte && strchr(",]} \n", byte);
    if (!ends) return an_json_step_number(s, byte, trail);
    return an_json_end_number(s, trail) && an_json_step(s, byte, trail);
}

/* ---- Between values ---- */

/* A gap is one space, or a newline and an indent to suit the depth. It stands only where printers put one. */
static bool add_gap(an_json_state *s, uint8_t byte) {
    const an_json_level *level = s->level;
    if (!level->depth || s->phase == AN_JSON_COLON) return false;
    size_t widest = an_min(1 + INDENT_STEP * (level->depth + level->inside), WIDEST_GAP);
    s->gap++;
    if (s->gap > 1) return s->line && byte != '\n' && s->gap <= widest;
    s->line = byte == '\n';
    if (byte == '\t' || (s->line && level->is_object && s->phase == AN_JSON_VALUE)) return false;
    return s->phase != AN_JSON_AFTER || !level->count || some_may(level, may_close);
}

/* After an opening bracket, or a member. */
static bool step_after(an_json_state *s, uint8_t byte, an_trail *trail) {
    bool is_object = s->level->is_object;
    if (byte == (is_object ? '}' : ']')) return close_level(s, trail);
    if (s->level->count) {
        if (byte != ',' || s->gap || !begin_member(s, trail)) return false;
        an_json_enter(s, is_object ? AN_JSON_KEY : AN_JSON_VALUE);
        return true;
    }
    if (is_object) return byte == '"' && begin_member(s, trail) && begin_key(s, trail);
    return begin_member(s, trail) && begin_value(s, byte, trail);
}

/* Not inlined, so that a byte of a string, which most are, does not pay for saving its registers. */
__attribute__((noinline)) static bool step_phase(an_json_state *s, uint8_t byte, an_trail *trail) {
    if (s->phase < AN_JSON_DONE && (byte == ' ' || byte == '\n' || byte == '\t')) return add_gap(s, byte);
    switch ((an_json_phase)s->phase) {
    case AN_JSON_VALUE: return begin_value(s, byte, trail);
    case AN_JSON_KEY: return byte == '"' && begin_key(s, trail);
    case AN_JSON_COLON: an_json_enter(s, AN_JSON_VALUE); return byte == ':';
    case AN_JSON_AFTER: return step_after(s, byte, trail);
    case AN_JSON_LITERAL: return step_literal(s, byte, trail);
    case AN_JSON_TEXT:
    case AN_JSON_UTF8:
    case AN_JSON_ESCAPE:
    case AN_JSON_HEX: return an_json_step_string(s, byte, trail);
    case AN_JSON_SIGN:
    case AN_JSON_WHOLE:
    case AN_JSON_POINT:
    case AN_JSON_FRACTION:
    case AN_JSON_E:
    case AN_JSON_E_SIGN:
    case AN_JSON_EXPONENT: return step_number(s, byte, trail);
    case AN_JSON_DONE: break;
    }
    return false;
}

bool an_json_step(an_json_state *s, uint8_t byte, an_trail *trail) {
    trail->work += s->phase > AN_JSON_DONE ? s->leaf_count : s->level->reading_count;
    if (trail->work > AN_MOST_TRAIL_WORK) {
        trail->failed = true;
        trail->past_limit = true;
    }
    if (trail->failed) return false;
    bool in_string = s->phase >= AN_JSON_TEXT && s->phase <= AN_JSON_HEX;
    return in_string ? an_json_step_string(s, byte, trail) : step_phase(s, byte, trail);
}

bool an_json_may_end(const an_json_state *s) {
    if (s->phase < AN_JSON_SIGN || s->level->depth) return s->phase == AN_JSON_DONE;
    for (uint32_t i = 0; i < s->leaf_count; i++)
        if (an_json_number_may_end(s, &s->leaf[i])) return true;
    return false;
}

int an_json_usual_gap(const an_json_state *s) {
    const an_json_level *level = s->level;
    if (!level->depth || s->phase == AN_JSON_COLON || s->phase >= AN_JSON_DONE) return 0;
    if (s->phase == AN_JSON_VALUE && level->is_object) return s->gap ? 0 : ' ';
    if (s->phase == AN_JSON_AFTER && !level->count) return !s->gap && level->outer->indent ? -1 : 0;
    if (s->phase == AN_JSON_AFTER) return level->indent && !s->gap && !some_may(level, may_grow) ? -1 : 0;
    if (!s->gap) return level->indent ? '\n' : ' ';
    return s->line && s->gap < level->indent ? ' ' : 0;
}

/* ---- Dropping what only earlier states needed ---- */

static void *copy(an_trail *to, const void *from, size_t size) {
    void *room = size ? an_trail_take(to, size) : NULL;
    return room ? memcpy(room, from, size) : NULL;
}

static void move_keys(an_trail *to, const an_json_key **link) {
    while (*link) {
        an_json_key *key = copy(to, *link, sizeof *key);
        if (!key) return;
        *link = key;
        link = &key->earlier;
    }
}

static void move_state(an_trail *to, an_json_state *state) {
    state->leaf = copy(to, state->leaf, state->leaf_count * sizeof *state->leaf);
    const an_json_level **link = &state->level;
    while (*link) {
        an_json_level *level = copy(to, *link, sizeof *level);
        if (!level) return;
        *link = level;
        level->readings = copy(to, level->readings, level->reading_count * sizeof *level->readings);
        move_keys(to, &level->keys);
        link = &level->outer;
    }
}

void an_json_checkpoint(an_json_state *state, an_trail *trail) {
    trail->work = 0;
    if (!an_trail_is_worth_compacting(trail)) return;
    an_trail compacted = {0};
    an_json_state moved = state ? *state : (an_json_state){0};
    move_state(&compacted, &moved);
    if (an_trail_replace(trail, &compacted) && state) *state = moved;
}
