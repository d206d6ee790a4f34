#include "text/constraint/schema/numbers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_DIGITS = 360, PRINTING_COST = 150 };

/* An integer past 2^53 has no double of its own. */
typedef struct {
    double near;
    bool is_integer;
    int64_t integer;
} bound;

static bool is_below(bound a, bound b) {
    return a.is_integer && b.is_integer ? a.integer < b.integer : a.near < b.near;
}

/* The first value that is allowed, going in from an edge: upwards if `inwards` is 1, and downwards if it is -1. */
static bound first_allowed(const json_t *edge, bool exclusive, int inwards, bool whole) {
    bound b = {json_number_value(edge), json_is_integer(edge), json_integer_value(edge)};
    if (b.is_integer && !exclusive) return b;
    if (b.is_integer && whole && !__builtin_add_overflow(b.integer, inwards, &b.integer))
        return (bound){(double)b.integer, true, b.integer};
    double near = exclusive ? nextafter(b.near, inwards * (double)INFINITY) : b.near;
    return (bound){.near = whole ? inwards * ceil(inwards * near) : near};
}

static void tighten(bound *so_far, const json_t *schema, const char *plain, const char *exclusive, int inwards,
                    bool whole) {
    const json_t *edges[] = {json_object_get(schema, plain), json_object_get(schema, exclusive)};
    for (size_t i = 0; i < 2; i++) {
        if (!json_is_number(edges[i])) continue;
        bound b = first_allowed(edges[i], i == 1 || json_is_true(edges[1]), inwards, whole); /* true is draft 4's way */
        if (inwards > 0 ? is_below(*so_far, b) : is_below(b, *so_far)) *so_far = b;
    }
}

/* For a value that is not an integer. Whatever the locale puts among the digits is passed over. */
static an_schema_decimal write_fraction(double value, char *digits) {
    char text[40];
    for (int precision = 0; precision < 17; precision++) {
        (void)snprintf(text, sizeof text, "%.*e", precision, value);
        if (strtod(text, NULL) == value) break;
    }
    const char *mark = strchr(text, 'e');
    long exponent = strtol(mark + 1, NULL, 10);
    an_schema_decimal d = {digits, exponent < 0 ? 1 : (uint32_t)exponent + 1, exponent < 0 ? (uint32_t)-exponent : 0};
    memset(digits, '0', d.count);
    for (const char *at = text; at < mark; at++)
        if (*at >= '0' && *at <= '9') digits[d.count++] = *at;
    return d;
}

static an_schema_decimal magnitude_of(an_schemas *c, bound b) {
    char digits[MOST_DIGITS];
    double size = fabs(b.near);
    an_schema_decimal d = {0};
    if (isinf(size) || !an_schema_spend(c, b.is_integer ? 0 : PRINTING_COST)) return d;
    if (b.is_integer)
        d.count = (uint32_t)snprintf(digits, sizeof digits, "%" PRIu64,
                                     b.integer < 0 ? 0 - (uint64_t)b.integer : (uint64_t)b.integer);
    else if (size == floor(size))
        d.count = (uint32_t)snprintf(digits, sizeof digits, "%.0f", size);
    else
        d = write_fraction(size, digits);
    if (!d.digits) d.whole = d.count; /* an integer */
    char *kept = an_schema_alloc(c, &c->arena, d.count, 1);
    d.digits = kept ? memcpy(kept, digits, d.count) : NULL;
    return d;
}

int an_schema_compare_decimals(an_schema_decimal a, an_schema_decimal b) {
    if (!a.digits || !b.digits) return !a.digits - !b.digits;
    if (a.whole != b.whole) return a.whole < b.whole ? -1 : 1;
    int order = memcmp(a.digits, b.digits, an_min(a.count, b.count));
    return order ? order : (a.count > b.count) - (a.count < b.count);
}

void an_schema_fill_number(an_schemas *c, an_schema_terms terms, an_schema_shape *shape) {
    bound least = {.near = -INFINITY}, most = {.near = INFINITY}, zero = {0};
    for (size_t i = 0; i < terms.count; i++) {
        tighten(&least, terms.schemas[i], "minimum", "exclusiveMinimum", 1, shape->whole);
        tighten(&most, terms.schemas[i], "maximum", "exclusiveMaximum", -1, shape->whole);
    }
    shape->bounded = isfinite(least.near) || isfinite(most.near);
    if (is_below(most, least) || least.near > 1e307 || most.near < -1e307) return;
    shape->signs[0] =
        (an_schema_magnitudes){most.near >= 0, magnitude_of(c, least.near > 0 ? least : zero), magnitude_of(c, most)};
    shape->signs[1] =
        (an_schema_magnitudes){least.near < 0, magnitude_of(c, most.near < 0 ? most : zero), magnitude_of(c, least)};
    shape->possible = true;
}
