#include "text/constraint/matcher/match_string.h"

#include "text/constraint/matcher/levels.h"

static bool is_free(const an_json_state *s, const an_json_reading *r) {
    return s->in_key ? an_json_may_name_other(r) : !r->shape->words && !r->shape->automaton;
}

/* The first of the reading's words that goes on with this character or a later one. */
static uint32_t word_from(const an_json_state *s, const an_json_reading *r, uint32_t point) {
    uint32_t low = r->first, high = r->last;
    while (low < high) {
        const an_schema_word *word = &r->shape->words[(low + high) / 2];
        if (word->length <= s->length || word->points[s->length] < point)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return low;
}

static bool takes_some(const an_json_state *s, const an_json_reading *r, an_regex_range range) {
    const an_schema_shape *shape = r->shape;
    if (is_free(s, r)) return s->in_key || s->length < shape->most;
    if (shape->words) {
        for (uint32_t i = word_from(s, r, range.first); i < r->last && shape->words[i].points[s->length] <= range.last;
             i++)
            if (!s->in_key || an_json_may_name(s->level, r, i)) return true;
        return false;
    }
    const an_automaton_edge *end = shape->automaton->edges + shape->automaton->first_edge[r->first + 1];
    for (const an_automaton_edge *e = an_automaton_edge_from(shape->automaton, r->first, range.first);
         e < end && e->on.first <= range.last; e++)
        if (an_schema_can_finish(shape, e->to, s->length + 1)) return true;
    return false;
}

static bool any_takes(const an_json_state *s, uint32_t first, uint32_t last) {
    if (first > last) return false;
    for (uint32_t i = 0; i < s->leaf_count; i++)
        if (takes_some(s, &s->leaf[i], (an_regex_range){first, last})) return true;
    return false;
}

static bool add_character(an_json_state *s, uint32_t point, an_trail *trail) {
    an_json_reading *next = an_json_next_leaf(s, trail);
    if (!next) return false;
    uint32_t count = 0;
    for (const an_json_reading *r = s->leaf; r < s->leaf + s->leaf_count; r++) {
        if (!takes_some(s, r, (an_regex_range){point, point})) continue;
        an_json_reading *kept = &next[count];
        count++;
        *kept = *r;
        if (r->shape->automaton) kept->first = an_automaton_step(r->shape->automaton, r->first, point);
        if (!r->shape->words) continue;
        kept->first = word_from(s, r, point);
        kept->last = word_from(s, r, point + 1);
    }
    s->length++;
    s->hash = ((s->hash ^ s->hash >> 29) + point + 1) * 0x9E3779B97F4A7C15U;
    s->high = 0;
    s->phase = AN_JSON_TEXT;
    return an_json_set_leaf(s, next, count);
}

static bool may_end(const an_json_state *s, const an_json_reading *r) {
    if (r->shape->words) return r->shape->words[r->first].length == s->length;
    return s->length >= r->shape->least && (!r->shape->automaton || r->shape->automaton->distance[r->first] == 0);
}

static bool end_string(an_json_state *s, an_trail *trail) {
    an_json_reading *next = an_json_next_leaf(s, trail);
    if (!next) return false;
    uint32_t count = 0;
    for (uint32_t i = 0; i < s->leaf_count; i++)
        if (may_end(s, &s->leaf[i])) next[count++] = s->leaf[i];
    return an_json_set_leaf(s, next, count) && an_json_end_value(s, trail);
}

/* ---- UTF-8 ---- */

static bool go_on_in_utf8(an_json_state *s, an_trail *trail) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint32_t first = s->point << 6 * s->pending, last = first | ((1U << 6 * s->pending) - 1);
    if (first >= 0xD800 && last <= 0xDFFF) return false;
    if (!any_takes(s, (uint32_t)an_max(first, least[s->size]), (uint32_t)an_min(last, AN_LAST_POINT))) return false;
    return s->pending || add_character(s, s->point, trail);
}

static bool begin_utf8(an_json_state *s, uint8_t lead, an_trail *trail) {
    if (lead < 0xC2 || lead > 0xF4) return false;
    s->size = 2 + (lead >= 0xE0) + (lead >= 0xF0);
    s->pending = s->size - 1;
    s->point = lead & 0x7FU >> s->size;
    s->phase = AN_JSON_UTF8;
    return go_on_in_utf8(s, trail);
}

/* ---- Escapes ---- */

static uint32_t pair(uint32_t high, uint32_t low) { return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00); }

static bool any_takes_within(const an_json_state *s, an_regex_range range, uint32_t first, uint32_t last) {
    return any_takes(s, (uint32_t)an_max(range.first, first), (uint32_t)an_min(range.last, last));
}

static bool has_free_reading(const an_json_state *s) {
    for (uint32_t i = 0; i < s->leaf_count; i++)
        if (is_free(s, &s->leaf[i])) return true;
    return false;
}

/* Whether a \u with a code in this range can be, or begin, a character that is taken. Where the text is prescribed,
 * plain ASCII is written plainly: otherwise a model that wanted other text would turn to escapes. */
static bool takes_code(const an_json_state *s, an_regex_range codes) {
    uint32_t first = (uint32_t)an_max(codes.first, s->high ? 0xDC00 : 0xD800);
    uint32_t last = (uint32_t)an_min(codes.last, s->high ? 0xDFFF : 0xDBFF);
    if (s->high) return first <= last && any_takes(s, pair(s->high, first), pair(s->high, last));
    return any_takes_within(s, codes, 0, has_free_reading(s) ? 0x7E : 0x1F) ||
           any_takes_within(s, codes, 0x7F, 0xD7FF) || any_takes_within(s, codes, 0xE000, 0xFFFF) ||
           (first <= last && any_takes(s, pair(first, 0xDC00), pair(last, 0xDFFF)));
}

static bool begin_escape(an_json_state *s) {
    s->phase = AN_JSON_ESCAPE;
    return s->high || takes_code(s, (an_regex_range){0, 0xFFFF}) || any_takes(s, '"', '"') ||
           any_takes(s, '\\', '\\') || any_takes(s, '/', '/');
}

static bool step_escape(an_json_state *s, uint8_t byte, an_trail *trail) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = byte && !s->high ? strchr(letters, byte) : NULL;
    if (letter) return add_character(s, (uint32_t)meanings[letter - letters], trail);
    s->phase = AN_JSON_HEX;
    s->point = 0;
    s->pending = 4;
    return byte == 'u' && takes_code(s, (an_regex_range){0, 0xFFFF});
}

static bool step_hex(an_json_state *s, uint8_t byte, an_trail *trail) {
    unsigned letter = (byte | 0x20U) - 'a', figure = (unsigned)byte - '0';
    if (figure > 9 && letter > 5) return false;
    s->point = s->point << 4 | (figure <= 9 ? figure : letter + 10);
    s->pending--;
    unsigned bits = 4U * s->pending;
    if (!takes_code(s, (an_regex_range){s->point << bits, ((s->point + 1) << bits) - 1})) return false;
    if (s->pending) return true;
    if (s->high) return add_character(s, pair(s->high, s->point), trail);
    if (s->point >> 10 != 0xD800 >> 10) return add_character(s, s->point, trail);
    s->high = (uint16_t)s->point;
    s->phase = AN_JSON_TEXT;
    return true;
}

/* ---- Interface ---- */

bool an_json_step_string(an_json_state *s, uint8_t byte, an_trail *trail) {
    if (s->phase == AN_JSON_ESCAPE) return step_escape(s, byte, trail);
    if (s->phase == AN_JSON_HEX) return step_hex(s, byte, trail);
    if (s->phase == AN_JSON_UTF8) {
        s->point = s->point << 6 | (byte & 0x3FU);
        s->pending--;
        return byte >> 6 == 2 && go_on_in_utf8(s, trail);
    }
    if (byte == '\\') return begin_escape(s);
    if (s->high || byte < ' ') return false;
    if (byte == '"') return s->in_key ? an_json_end_key(s, trail) : end_string(s, trail);
    return byte < 0x80 ? add_character(s, byte, trail) : begin_utf8(s, byte, trail);
}

/* The length of the text, or AN_UNBOUNDED if that makes no difference within `longest` more characters. */
static uint32_t length_that_matters(const an_json_state *s, const an_schema_shape *shape, uint32_t longest) {
    uint32_t reach = longest + (shape->automaton ? shape->automaton->furthest : 0);
    return shape->words || s->length < shape->least || shape->most - s->length < reach ? s->length : AN_UNBOUNDED;
}

an_json_outlook an_json_look_ahead(const an_json_state *s, uint32_t longest) {
    an_json_outlook outlook = {.more = s->phase != AN_JSON_TEXT || s->high};
    if (outlook.more) return outlook;
    uint64_t hash = 0;
    for (const an_json_reading *r = s->leaf; r < s->leaf + s->leaf_count; r++) {
        if (is_free(s, r))
            outlook.room = (uint32_t)an_max(outlook.room, s->in_key ? longest : r->shape->most - s->length);
        else
            outlook.more = true;
        if (r->shape->automaton) outlook.shape = r->shape;
        hash = an_automaton_hash(hash ^ (uintptr_t)r->shape);
        hash = an_automaton_hash(hash ^ ((uint64_t)r->first << 32 | length_that_matters(s, r->shape, longest)));
    }
    if (outlook.room >= longest) outlook.more = false;
    if (!outlook.more) outlook.shape = NULL;
    outlook.state = (uint32_t)(hash >> 32);
    outlook.length = (uint32_t)hash;
    return outlook;
}
