#include "text/constraint/matcher/match_number.h"

#include "text/constraint/matcher/levels.h"

/* These keep a number finite as a double, and stop a model that would write digits for ever. */
enum { MOST_WHOLE = 308, MOST_SIGNIFICANT = 20, MOST_FRACTION = 345, MOST_SHRINKING = 324 };

static const an_schema_magnitudes *bounds_of(const an_json_state *s, const an_json_reading *r) {
    return &r->shape->signs[s->negative];
}

static int8_t compare_digit(int8_t so_far, an_schema_decimal bound, uint32_t place, uint8_t digit) {
    int theirs = bound.digits && place < bound.count ? bound.digits[place] : '0';
    return (int8_t)(so_far ? so_far : (digit > theirs) - (digit < theirs));
}

/* The order if the whole part turns out to have this many digits. */
static int8_t compare_whole(int8_t so_far, an_schema_decimal bound, uint32_t digits) {
    if (!bound.digits || digits < bound.whole) return -1;
    return (int8_t)(digits > bound.whole ? 1 : so_far);
}

static bool can_reach_bounds(const an_json_state *s, const an_json_reading *r) {
    const an_schema_magnitudes *bounds = bounds_of(s, r);
    if (s->phase != AN_JSON_WHOLE) return r->to_least >= 0 && r->to_most <= 0;
    uint32_t digits = (uint32_t)an_max(s->whole, bounds->least.whole + (r->to_least < 0));
    return digits <= (s->significant ? MOST_WHOLE : 1) && compare_whole(r->to_most, bounds->most, digits) <= 0;
}

static an_json_reading end_whole_part(const an_json_state *s, an_json_reading r) {
    if (s->phase != AN_JSON_WHOLE) return r;
    r.to_least = compare_whole(r.to_least, bounds_of(s, &r)->least, s->whole);
    r.to_most = compare_whole(r.to_most, bounds_of(s, &r)->most, s->whole);
    return r;
}

bool an_json_number_may_end(const an_json_state *s, const an_json_reading *reading) {
    if (s->phase != AN_JSON_WHOLE && s->phase != AN_JSON_FRACTION && s->phase != AN_JSON_EXPONENT) return false;
    an_json_reading r = end_whole_part(s, *reading);
    return r.to_most <= 0 && (r.to_least > 0 || (r.to_least == 0 && s->length >= bounds_of(s, &r)->least.count));
}

/* Changes a reading for the byte that the state has just taken, and says whether it holds still. */
static bool follow(const an_json_state *before, const an_json_state *s, an_json_reading *r, uint8_t byte) {
    const an_schema_magnitudes *bounds = bounds_of(s, r);
    if (s->phase == AN_JSON_SIGN || !bounds->possible) return bounds->possible;
    if (s->phase == AN_JSON_E || s->phase == AN_JSON_POINT) *r = end_whole_part(before, *r);
    if (s->phase >= AN_JSON_POINT && r->shape->whole) return false;
    if (s->phase >= AN_JSON_E) return !r->shape->bounded;
    if (s->phase != AN_JSON_POINT) {
        r->to_least = compare_digit(r->to_least, bounds->least, before->length, byte);
        r->to_most = compare_digit(r->to_most, bounds->most, before->length, byte);
    }
    return can_reach_bounds(s, r);
}

static bool add_digit(an_json_state *s, uint8_t digit) {
    if (s->phase >= AN_JSON_E) {
        s->exponent = (uint16_t)(s->exponent * 10 + digit - '0');
        s->exponent_digits++;
        s->phase = AN_JSON_EXPONENT;
        return s->exponent_digits <= 3 && s->exponent <= (s->shrinks ? MOST_SHRINKING : MOST_WHOLE - s->whole);
    }
    if (s->phase == AN_JSON_WHOLE && !s->significant) return false;
    if (s->phase == AN_JSON_FRACTION && (s->significant >= MOST_SIGNIFICANT || s->length >= MOST_FRACTION))
        return false;
    s->phase = s->phase <= AN_JSON_WHOLE ? AN_JSON_WHOLE : AN_JSON_FRACTION;
    if (s->phase == AN_JSON_WHOLE) s->whole++;
    if (s->significant || digit != '0') s->significant++;
    s->length++;
    return true;
}

/* JSON's own grammar. */
static bool add_byte(an_json_state *s, uint8_t byte) {
    if (byte >= '0' && byte <= '9') return add_digit(s, byte);
    an_json_phase phase = s->phase;
    if (phase == AN_JSON_SIGN) {
        s->negative = !s->negative;
        return byte == '-' && s->negative;
    }
    if (phase == AN_JSON_E) {
        s->phase = AN_JSON_E_SIGN;
        s->shrinks = byte == '-';
        return byte == '-' || byte == '+';
    }
    s->phase = byte == '.' ? AN_JSON_POINT : AN_JSON_E;
    return byte == '.' ? phase == AN_JSON_WHOLE
                       : (byte | 0x20) == 'e' && (phase == AN_JSON_WHOLE || phase == AN_JSON_FRACTION);
}

bool an_json_step_number(an_json_state *s, uint8_t byte, an_trail *trail) {
    an_json_state before = *s;
    an_json_reading *next = add_byte(s, byte) ? an_json_next_leaf(s, trail) : NULL;
    if (!next) return false;
    uint32_t count = 0;
    for (uint32_t i = 0; i < s->leaf_count; i++) {
        next[count] = s->leaf[i];
        if (follow(&before, s, &next[count], byte)) count++;
    }
    return an_json_set_leaf(s, next, count);
}

bool an_json_end_number(an_json_state *s, an_trail *trail) {
    an_json_reading *next = an_json_next_leaf(s, trail);
    if (!next) return false;
    uint32_t count = 0;
    for (uint32_t i = 0; i < s->leaf_count; i++)
        if (an_json_number_may_end(s, &s->leaf[i])) next[count++] = s->leaf[i];
    return an_json_set_leaf(s, next, count) && an_json_end_value(s, trail);
}
