#include "text/jinja/operators.h"

#include "base/assert.h"
#include "text/jinja/collections.h"
#include "text/jinja/methods.h"
#include "text/jinja/print.h"
#include "text/jinja/text.h"

const char *an_jinja_operator_name(jinja_operator op) {
    static const char *const names[] = {"==", "!=", "<", "<=", ">",  ">=", "in", "not in", "+",
                                        "-",  "~",  "*", "/",  "//", "%",  "**", "and",    "or"};
    return names[op];
}

/* ---- Numbers ---- */

static jinja_value too_large(jinja_run *run) { return jinja_unsupported(run, "a number does not fit in 64 bits"); }

static jinja_value integer_power(jinja_run *run, int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent && jinja_step(run); exponent--)
        if (__builtin_mul_overflow(result, base, &result)) return too_large(run);
    return jinja_int(result);
}

/* Python rounds a quotient down, so a remainder has the divisor's sign. */
static jinja_value integer_division(jinja_run *run, bool remainder, int64_t a, int64_t b) {
    if (b == 0) return jinja_invalid(run, "division by zero");
    if (a == INT64_MIN && b == -1) return too_large(run);
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return jinja_int(remainder ? a % b + (rounded_up ? b : 0) : a / b - rounded_up);
}

static jinja_value integer_arithmetic(jinja_run *run, jinja_operator op, int64_t a, int64_t b) {
    int64_t result = 0;
    if (op == JINJA_ADD) return __builtin_add_overflow(a, b, &result) ? too_large(run) : jinja_int(result);
    if (op == JINJA_SUBTRACT) return __builtin_sub_overflow(a, b, &result) ? too_large(run) : jinja_int(result);
    if (op == JINJA_MULTIPLY) return __builtin_mul_overflow(a, b, &result) ? too_large(run) : jinja_int(result);
    if (op == JINJA_POWER) return integer_power(run, a, b);
    AN_ASSERT(op == JINJA_FLOOR_DIVIDE || op == JINJA_MODULO);
    return integer_division(run, op == JINJA_MODULO, a, b);
}

static double real_arithmetic(jinja_operator op, double a, double b) {
    if (op == JINJA_ADD) return a + b;
    if (op == JINJA_SUBTRACT) return a - b;
    if (op == JINJA_MULTIPLY) return a * b;
    if (op == JINJA_DIVIDE) return a / b;
    if (op == JINJA_POWER) return pow(a, b);
    AN_ASSERT(op == JINJA_FLOOR_DIVIDE || op == JINJA_MODULO);
    double remainder = fmod(a, b);
    if (remainder == 0)
        remainder = copysign(0, b);
    else if ((remainder < 0) != (b < 0))
        remainder += b;
    return op == JINJA_MODULO ? remainder : copysign(round((a - remainder) / b), a / b);
}

static jinja_value arithmetic(jinja_run *run, jinja_operator op, jinja_value a, jinja_value b) {
    bool integers = jinja_is_integer(a) && jinja_is_integer(b);
    jinja_value result;
    if (integers && op != JINJA_DIVIDE && (op != JINJA_POWER || b.integer >= 0)) {
        result = integer_arithmetic(run, op, a.integer, b.integer);
    } else {
        result = jinja_float(real_arithmetic(op, jinja_real(a), jinja_real(b)));
        if (!isfinite(result.real)) return jinja_invalid(run, "`%s` has no finite result", an_jinja_operator_name(op));
    }
    result.origin = a.origin ? a.origin : b.origin;
    return result;
}

/* ---- Strings and lists ---- */

static bool is_sequence(jinja_value value) {
    return value.kind == JINJA_STRING || value.kind == JINJA_LIST || value.kind == JINJA_TUPLE;
}

static void extend(jinja_run *run, jinja_value *sequence, jinja_value more) {
    if (more.kind == JINJA_STRING)
        an_jinja_append(run, sequence, more);
    else
        for (size_t i = 0; i < more.length; i++) an_jinja_push(run, sequence, jinja_at(more, i));
}

static jinja_value add_sequences(jinja_run *run, jinja_value a, jinja_value b) {
    /* Even with autoescaping off, Jinja escapes a plain string that is added to a `safe` one. */
    bool markup = a.markup || b.markup;
    if (markup && !a.markup) a = an_jinja_escape(run, a);
    if (markup && !b.markup) b = an_jinja_escape(run, b);
    extend(run, &a, b);
    a.markup = markup;
    return a;
}

static jinja_value repeat(jinja_run *run, jinja_value sequence, int64_t count) {
    jinja_value result = jinja_part(sequence, 0, 0);
    if (!sequence.length) return result;
    for (int64_t i = 0; i < count && jinja_step(run); i++) extend(run, &result, sequence);
    return result;
}

static bool contains(jinja_run *run, jinja_value container, jinja_value item) {
    if (container.kind == JINJA_DICT) return an_jinja_get(run, container, item) != NULL;
    if (container.kind == JINJA_STRING) {
        if (item.kind == JINJA_STRING) return an_jinja_find(run, container, item, 0) != JINJA_NOWHERE;
        an_jinja_wrong_kind(run, "in", item);
        return false;
    }
    jinja_value items = an_jinja_iterate(run, container);
    for (size_t i = 0; i < items.length; i++)
        if (an_jinja_equal(run, jinja_at(items, i), item)) return true;
    return false;
}

static jinja_value concatenate(jinja_run *run, jinja_value a, jinja_value b) {
    jinja_value result = an_jinja_str(run, a);
    an_jinja_append(run, &result, an_jinja_str(run, b));
    result.markup = false;
    return result;
}

static jinja_value apply_arithmetic(jinja_run *run, jinja_operator op, jinja_value a, jinja_value b) {
    if (jinja_is_number(a) && jinja_is_number(b)) return arithmetic(run, op, a, b);
    if (op == JINJA_ADD && a.kind == b.kind && is_sequence(a)) return add_sequences(run, a, b);
    if (op == JINJA_MULTIPLY && is_sequence(a) && jinja_is_integer(b)) return repeat(run, a, b.integer);
    if (op == JINJA_MULTIPLY && is_sequence(b) && jinja_is_integer(a)) return repeat(run, b, a.integer);
    if (op == JINJA_MODULO && a.kind == JINJA_STRING)
        return jinja_unsupported(run, "formatting with `%%` is not supported");
    const char *name = an_jinja_operator_name(op);
    if (a.kind == JINJA_UNDEFINED) return an_jinja_wrong_kind(run, name, a);
    if (b.kind == JINJA_UNDEFINED) return an_jinja_wrong_kind(run, name, b);
    return jinja_invalid(run, "`%s` cannot take %s and %s", name, an_jinja_kind_name(a), an_jinja_kind_name(b));
}

jinja_value an_jinja_apply(jinja_run *run, jinja_operator op, jinja_value a, jinja_value b) {
    switch (op) {
    case JINJA_EQUAL: return jinja_bool(an_jinja_equal(run, a, b));
    case JINJA_NOT_EQUAL: return jinja_bool(!an_jinja_equal(run, a, b));
    case JINJA_LESS: return jinja_bool(an_jinja_order(run, a, b) < 0);
    case JINJA_LESS_EQUAL: return jinja_bool(an_jinja_order(run, a, b) <= 0);
    case JINJA_GREATER: return jinja_bool(an_jinja_order(run, a, b) > 0);
    case JINJA_GREATER_EQUAL: return jinja_bool(an_jinja_order(run, a, b) >= 0);
    case JINJA_IN: return jinja_bool(contains(run, b, a));
    case JINJA_NOT_IN: return jinja_bool(!contains(run, b, a));
    case JINJA_CONCATENATE: return concatenate(run, a, b);
    case JINJA_ADD:
    case JINJA_SUBTRACT:
    case JINJA_MULTIPLY:
    case JINJA_DIVIDE:
    case JINJA_FLOOR_DIVIDE:
    case JINJA_MODULO:
    case JINJA_POWER: return apply_arithmetic(run, op, a, b);
    case JINJA_AND:
    case JINJA_OR: break;
    }
    AN_ASSERT(!"the evaluator applies `and` and `or`");
    return jinja_undefined();
}

/* ---- Looking inside ---- */

static jinja_value loop_field(const jinja_loop *loop, jinja_value name) {
    int64_t index = (int64_t)loop->index, length = loop->items.length;
    if (jinja_text_is(name, "index0")) return jinja_int(index);
    if (jinja_text_is(name, "index")) return jinja_int(index + 1);
    if (jinja_text_is(name, "first")) return jinja_bool(index == 0);
    if (jinja_text_is(name, "last")) return jinja_bool(index == length - 1);
    if (jinja_text_is(name, "length")) return jinja_int(length);
    if (jinja_text_is(name, "revindex0")) return jinja_int(length - index - 1);
    if (jinja_text_is(name, "revindex")) return jinja_int(length - index);
    if (jinja_text_is(name, "depth0")) return jinja_int(0);
    if (jinja_text_is(name, "depth")) return jinja_int(1);
    if (jinja_text_is(name, "previtem") && index) return jinja_at(loop->items, loop->index - 1);
    if (jinja_text_is(name, "nextitem")) return jinja_at(loop->items, loop->index + 1);
    return jinja_undefined();
}

static jinja_value character_at(jinja_run *run, jinja_value string, int64_t index) {
    size_t at = index < 0 ? string.length : 0;
    for (; index < 0 && at && jinja_step(run); index++) at = an_jinja_previous_character(string, at);
    for (; index > 0 && at < string.length && jinja_step(run); index--) at = an_jinja_next_character(string, at);
    if (index || at == string.length) return jinja_undefined();
    return jinja_part(string, at, an_jinja_next_character(string, at));
}

static jinja_value plain_item(jinja_run *run, jinja_value object, jinja_value key) {
    if (object.kind == JINJA_UNDEFINED) return an_jinja_wrong_kind(run, "[]", object);
    if (object.kind == JINJA_LOOP) return loop_field(object.loop, key);
    if (object.kind == JINJA_DICT || object.kind == JINJA_NAMESPACE) {
        const jinja_value *found = an_jinja_get(run, object, key);
        return found ? *found : jinja_undefined();
    }
    if (!jinja_is_integer(key)) return jinja_undefined();
    if (object.kind == JINJA_STRING) return character_at(run, object, key.integer);
    if (!is_sequence(object) && object.kind != JINJA_VIEW) return jinja_undefined();
    int64_t index = key.integer < 0 ? key.integer + object.length : key.integer;
    return index < 0 ? jinja_undefined() : jinja_at(object, (size_t)index);
}

jinja_value an_jinja_attribute(jinja_run *run, jinja_value object, jinja_value name) {
    jinja_value method = an_jinja_method(run, object, name);
    return method.kind == JINJA_UNDEFINED ? plain_item(run, object, name) : method;
}

jinja_value an_jinja_item(jinja_run *run, jinja_value object, jinja_value key) {
    jinja_value item = plain_item(run, object, key);
    return item.kind == JINJA_UNDEFINED ? an_jinja_method(run, object, key) : item;
}

/* A bound as a position from `lowest` to `highest`. */
static int64_t resolve_bound(jinja_value bound, int64_t absent, int64_t length, int64_t lowest, int64_t highest) {
    if (bound.kind == JINJA_NONE) return absent;
    int64_t at = bound.integer < 0 ? bound.integer + length : bound.integer;
    if (at < lowest) return lowest;
    return at > highest ? highest : at;
}

static jinja_value forward_slice(jinja_run *run, jinja_value object, size_t start, size_t end) {
    if (object.kind != JINJA_STRING) return jinja_part(object, start, end);
    size_t from = 0, to = 0;
    for (size_t i = 0; i < end && an_jinja_spend(run, 2); i++) {
        to = an_jinja_next_character(object, to);
        if (i < start) from = to;
    }
    return jinja_part(object, from, to);
}

jinja_value an_jinja_slice(jinja_run *run, jinja_value object, const jinja_value bounds[3]) {
    if (!is_sequence(object) && object.kind != JINJA_VIEW) return an_jinja_wrong_kind(run, "[:]", object);
    for (int i = 0; i < 3; i++)
        if (bounds[i].kind != JINJA_NONE && !jinja_is_integer(bounds[i]))
            return an_jinja_wrong_kind(run, "[:]", bounds[i]);
    int64_t step = bounds[2].kind == JINJA_NONE ? 1 : bounds[2].integer;
    if (step == 0) return jinja_invalid(run, "a slice's step is zero");
    bool string = object.kind == JINJA_STRING, back = step < 0;
    int64_t length = (int64_t)(string ? an_jinja_count_characters(run, object) : object.length);
    int64_t lowest = back ? -1 : 0, highest = length + lowest;
    int64_t at = resolve_bound(bounds[0], back ? highest : lowest, length, lowest, highest);
    int64_t end = resolve_bound(bounds[1], back ? lowest : highest, length, lowest, highest);
    if (step == 1) return forward_slice(run, object, (size_t)at, (size_t)(end > at ? end : at));
    jinja_value items = an_jinja_iterate(run, object), result = jinja_part(object, 0, 0);
    while ((back ? at > end : at < end) && jinja_ok(run)) {
        if (string)
            an_jinja_append(run, &result, jinja_at(items, (size_t)at));
        else
            an_jinja_push(run, &result, jinja_at(items, (size_t)at));
        if (__builtin_add_overflow(at, step, &at)) break;
    }
    return result;
}
