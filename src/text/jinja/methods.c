#include "text/jinja/methods.h"

#include "text/jinja/collections.h"
#include "text/jinja/text.h"

/* ---- Strings ---- */

static jinja_value strip(jinja_run *run, const jinja_call *call) {
    return an_jinja_strip(run, call->self, call->argument[0], (jinja_side)call->variant);
}

static jinja_value change_case(jinja_run *run, const jinja_call *call) {
    return an_jinja_change_case(run, call->self, (jinja_case)call->variant);
}

static bool has_affix(jinja_run *run, const jinja_call *call, jinja_value affix) {
    if (affix.kind != JINJA_STRING) an_jinja_wrong_kind(run, call->name, affix);
    if (affix.kind != JINJA_STRING || affix.length > call->self.length) return false;
    size_t at = call->variant == JINJA_LEFT ? 0 : call->self.length - affix.length;
    return an_jinja_equal(run, jinja_part(call->self, at, at + affix.length), affix);
}

static jinja_value test_affix(jinja_run *run, const jinja_call *call) {
    jinja_value affixes = call->argument[0];
    if (affixes.kind != JINJA_TUPLE) return jinja_bool(has_affix(run, call, affixes));
    for (size_t i = 0; i < affixes.length && jinja_step(run); i++)
        if (has_affix(run, call, jinja_at(affixes, i))) return jinja_bool(true);
    return jinja_bool(false);
}

/* Drops `count` bytes from one side. */
static jinja_value without(jinja_value string, size_t count, int side) {
    return side == JINJA_LEFT ? jinja_part(string, count, string.length) : jinja_part(string, 0, string.length - count);
}

static jinja_value remove_affix(jinja_run *run, const jinja_call *call) {
    jinja_value affix = call->argument[0];
    return has_affix(run, call, affix) ? without(call->self, affix.length, call->variant) : call->self;
}

/* Where the separator nearest to one side begins. `separator` is none for one character of white space. */
static size_t find_separator(jinja_run *run, jinja_value string, jinja_value separator, int side) {
    bool left = side == JINJA_LEFT;
    if (separator.kind == JINJA_STRING)
        return left ? an_jinja_find(run, string, separator, 0) : an_jinja_find_last(run, string, separator);
    for (size_t at = left ? 0 : string.length; at != (left ? string.length : 0) && an_jinja_spend(run, 4);) {
        if (!left) at = an_jinja_previous_character(string, at);
        if (an_jinja_is_space(an_jinja_point_at(string, at))) return at;
        if (left) at = an_jinja_next_character(string, at);
    }
    return JINJA_NOWHERE;
}

static jinja_value split(jinja_run *run, const jinja_call *call) {
    bool words = call->argument[0].kind == JINJA_NONE, left = call->variant == JINJA_LEFT;
    jinja_value separator = words ? call->argument[0] : an_jinja_string_argument(run, call, 0);
    if (!words && !separator.length) return jinja_invalid(run, "`%s` is given an empty separator", call->name);
    jinja_value rest = call->self, parts = jinja_empty(JINJA_LIST), reversed = parts;
    int64_t most = an_jinja_integer_argument(run, call, 1, -1);
    for (int64_t done = 0; jinja_ok(run); done++) {
        if (words) rest = an_jinja_strip(run, rest, separator, (jinja_side)call->variant);
        size_t at = done == most ? JINJA_NOWHERE : find_separator(run, rest, separator, call->variant);
        if (at == JINJA_NOWHERE) break;
        size_t end = words ? an_jinja_next_character(rest, at) : at + separator.length;
        jinja_value before = jinja_part(rest, 0, at), after = jinja_part(rest, end, rest.length);
        an_jinja_push(run, &parts, left ? before : after);
        rest = left ? after : before;
    }
    if (!words || rest.length) an_jinja_push(run, &parts, rest);
    if (left) return parts;
    for (size_t i = parts.length; i > 0; i--) an_jinja_push(run, &reversed, jinja_at(parts, i - 1));
    return reversed;
}

static jinja_value split_lines(jinja_run *run, const jinja_call *call) { return an_jinja_lines(run, call->self); }

static jinja_value find(jinja_run *run, const jinja_call *call) {
    size_t at = find_separator(run, call->self, an_jinja_string_argument(run, call, 0), call->variant);
    return jinja_int(at == JINJA_NOWHERE ? -1 : (int64_t)an_jinja_count_characters(run, jinja_part(call->self, 0, at)));
}

static jinja_value count(jinja_run *run, const jinja_call *call) {
    jinja_value needle = an_jinja_string_argument(run, call, 0);
    int64_t found = 0;
    size_t at = an_jinja_find(run, call->self, needle, 0);
    while (at != JINJA_NOWHERE) {
        found++;
        size_t next = needle.length ? at + needle.length : an_jinja_next_character(call->self, at);
        at = an_jinja_find(run, call->self, needle, next);
    }
    return jinja_int(found);
}

static jinja_value replace(jinja_run *run, const jinja_call *call) {
    jinja_value old = an_jinja_string_argument(run, call, 0), with = an_jinja_string_argument(run, call, 1);
    return an_jinja_replace(run, call->self, old, with, an_jinja_integer_argument(run, call, 2, -1));
}

static jinja_value join(jinja_run *run, const jinja_call *call) {
    jinja_value items = an_jinja_iterate(run, call->argument[0]), result = jinja_empty(JINJA_STRING);
    for (size_t i = 0; i < items.length && jinja_step(run); i++) {
        if (jinja_at(items, i).kind != JINJA_STRING) return an_jinja_wrong_kind(run, call->name, jinja_at(items, i));
        if (i) an_jinja_append(run, &result, call->self);
        an_jinja_append(run, &result, jinja_at(items, i));
    }
    return result;
}

static const jinja_builtin string_methods[] = {
    {.name = "strip", .function = strip, .parameters = {"chars"}, .variant = JINJA_BOTH},
    {.name = "lstrip", .function = strip, .parameters = {"chars"}, .variant = JINJA_LEFT},
    {.name = "rstrip", .function = strip, .parameters = {"chars"}, .variant = JINJA_RIGHT},
    {.name = "lower", .function = change_case, .variant = JINJA_LOWER},
    {.name = "upper", .function = change_case, .variant = JINJA_UPPER},
    {.name = "capitalize", .function = change_case, .variant = JINJA_CAPITALIZE},
    {.name = "startswith", .function = test_affix, .parameters = {"prefix"}, .required = 1, .variant = JINJA_LEFT},
    {.name = "endswith", .function = test_affix, .parameters = {"suffix"}, .required = 1, .variant = JINJA_RIGHT},
    {.name = "removeprefix", .function = remove_affix, .parameters = {"prefix"}, .required = 1, .variant = JINJA_LEFT},
    {.name = "removesuffix", .function = remove_affix, .parameters = {"suffix"}, .required = 1, .variant = JINJA_RIGHT},
    {.name = "split", .function = split, .parameters = {"sep", "maxsplit"}, .variant = JINJA_LEFT},
    {.name = "rsplit", .function = split, .parameters = {"sep", "maxsplit"}, .variant = JINJA_RIGHT},
    {.name = "splitlines", .function = split_lines},
    {.name = "find", .function = find, .parameters = {"sub"}, .required = 1, .variant = JINJA_LEFT},
    {.name = "rfind", .function = find, .parameters = {"sub"}, .required = 1, .variant = JINJA_RIGHT},
    {.name = "count", .function = count, .parameters = {"sub"}, .required = 1},
    {.name = "replace", .function = replace, .parameters = {"old", "new", "count"}, .required = 2},
    {.name = "join", .function = join, .parameters = {"iterable"}, .required = 1},
};

/* ---- Dicts ---- */

enum { KEYS, VALUES, ITEMS };

static jinja_value get(jinja_run *run, const jinja_call *call) {
    const jinja_value *found = an_jinja_get(run, call->self, call->argument[0]);
    return found ? *found : call->argument[1];
}

static jinja_value view(jinja_run *run, const jinja_call *call) {
    jinja_value list = call->variant == KEYS ? call->self.dict->keys : call->self.dict->values;
    if (call->variant == ITEMS) list = an_jinja_entries(run, call->self);
    list.kind = JINJA_VIEW;
    return list;
}

static const jinja_builtin dict_methods[] = {
    {.name = "get", .function = get, .parameters = {"key", "default"}, .required = 1},
    {.name = "keys", .function = view, .variant = KEYS},
    {.name = "values", .function = view, .variant = VALUES},
    {.name = "items", .function = view, .variant = ITEMS},
};

jinja_value an_jinja_method(jinja_run *run, jinja_value object, jinja_value name) {
    const jinja_builtin *method = NULL;
    if (object.kind == JINJA_STRING) method = an_jinja_find_builtin(string_methods, AN_COUNT(string_methods), name);
    if (object.kind == JINJA_DICT) method = an_jinja_find_builtin(dict_methods, AN_COUNT(dict_methods), name);
    jinja_value *self = method ? an_jinja_alloc(run, sizeof *self) : NULL;
    if (!self) return jinja_undefined();
    *self = object;
    return (jinja_value){.kind = JINJA_BUILTIN, .builtin = method, .self = self};
}
