#include "text/jinja/filters.h"

#include "text/jinja/collections.h"
#include "text/jinja/number.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/tests.h"
#include "text/jinja/text.h"

/* ---- Any value ---- */

static jinja_value or_default(jinja_run *run, const jinja_call *call) {
    (void)run;
    bool absent = an_jinja_truth(call->argument[1]) ? !an_jinja_truth(call->self) : call->self.kind == JINJA_UNDEFINED;
    if (!absent) return call->self;
    return call->given[0] ? call->argument[0] : jinja_empty(JINJA_STRING);
}

static jinja_value length(jinja_run *run, const jinja_call *call) {
    jinja_value self = call->self;
    if (self.kind == JINJA_STRING) return jinja_int((int64_t)an_jinja_count_characters(run, self));
    if (self.kind == JINJA_GENERATOR) return an_jinja_wrong_kind(run, call->name, self);
    return jinja_int(an_jinja_iterate(run, self).length);
}

static jinja_value to_string(jinja_run *run, const jinja_call *call) {
    jinja_value string = an_jinja_str(run, call->self);
    if (call->variant) string.markup = true;
    return string;
}

static jinja_value escape(jinja_run *run, const jinja_call *call) {
    jinja_value string = call->self.markup ? call->self : an_jinja_escape(run, an_jinja_str(run, call->self));
    string.markup = true;
    return string;
}

/* An indent is a string or a number of spaces. */
static jinja_value indentation(jinja_run *run, jinja_value width) {
    if (width.kind == JINJA_STRING) return width;
    if (!jinja_is_integer(width)) an_jinja_wrong_kind(run, "indent", width);
    return an_jinja_str(run, an_jinja_apply(run, JINJA_MULTIPLY, jinja_literal(run, " "), width));
}

static jinja_value to_json(jinja_run *run, const jinja_call *call) {
    bool one_line = call->argument[1].kind == JINJA_NONE;
    jinja_json_style style = {
        .ascii = an_jinja_truth(call->argument[0]),
        .indent = one_line ? call->argument[1] : indentation(run, call->argument[1]),
        .item_separator = jinja_literal(run, one_line ? ", " : ","),
        .key_separator = jinja_literal(run, ": "),
        .sorted = an_jinja_truth(call->argument[3]),
    };
    if (call->argument[2].kind != JINJA_NONE) {
        jinja_value separators = an_jinja_iterate(run, call->argument[2]);
        style.item_separator = jinja_at(separators, 0);
        style.key_separator = jinja_at(separators, 1);
        if (separators.length != 2 || style.item_separator.kind != JINJA_STRING ||
            style.key_separator.kind != JINJA_STRING)
            return jinja_invalid(run, "`separators` must be two strings");
    }
    return an_jinja_json(run, call->self, &style);
}

/* ---- Numbers ---- */

static jinja_value absolute(jinja_run *run, const jinja_call *call) {
    if (!jinja_is_number(call->self)) return an_jinja_wrong_kind(run, call->name, call->self);
    return an_jinja_apply(run, JINJA_MULTIPLY, call->self, jinja_int(signbit(jinja_real(call->self)) ? -1 : 1));
}

/* None if the string is not a number. */
static jinja_value parse_number(jinja_run *run, jinja_value string) {
    jinja_value none = jinja_empty(JINJA_NONE), number = none;
    string = an_jinja_strip(run, string, none, JINJA_BOTH);
    char sign = jinja_bytes(string)[0];
    if (sign == '-' || sign == '+') string = jinja_part(string, 1, string.length);
    if (!string.length || an_jinja_scan_number(run, string, false, &number) != string.length) return none;
    number.origin = an_jinja_span_at(string, 0).origin;
    return an_jinja_apply(run, JINJA_MULTIPLY, number, jinja_int(sign == '-' ? -1 : 1));
}

static jinja_value to_number(jinja_run *run, const jinja_call *call) {
    bool real = call->variant == JINJA_FLOAT;
    jinja_value number = call->self.kind == JINJA_STRING ? parse_number(run, call->self) : call->self, result;
    if (number.kind == JINJA_UNDEFINED) return an_jinja_wrong_kind(run, call->name, number);
    if (!jinja_is_number(number) && call->given[0]) return call->argument[0];
    if (!jinja_is_number(number)) number = jinja_int(0);
    if (real)
        result = jinja_float(jinja_real(number));
    else if (jinja_is_integer(number))
        result = jinja_int(number.integer);
    else if (fabs(number.real) < 0x1p63)
        result = jinja_int((int64_t)number.real);
    else
        return jinja_unsupported(run, "a number does not fit in 64 bits");
    result.origin = number.origin;
    return result;
}

/* ---- Strings ---- */

static jinja_value trim(jinja_run *run, const jinja_call *call) {
    return an_jinja_strip(run, an_jinja_str(run, call->self), call->argument[0], JINJA_BOTH);
}

static jinja_value change_case(jinja_run *run, const jinja_call *call) {
    return an_jinja_change_case(run, an_jinja_str(run, call->self), (jinja_case)call->variant);
}

static jinja_value title(jinja_run *run, const jinja_call *call) {
    jinja_value string = an_jinja_str(run, call->self), result = jinja_empty(JINJA_STRING);
    bool begins_word = true;
    for (size_t at = 0, next; at < string.length && jinja_ok(run); at = next) {
        int32_t point = an_jinja_point_at(string, at);
        next = an_jinja_next_character(string, at);
        jinja_case wanted = begins_word ? JINJA_UPPER : JINJA_LOWER;
        an_jinja_append(run, &result, an_jinja_change_case(run, jinja_part(string, at, next), wanted));
        begins_word = an_jinja_is_space(point) || (point > 0 && point < 0x80 && strchr("-({[<", point));
    }
    return result;
}

static jinja_value replace(jinja_run *run, const jinja_call *call) {
    jinja_value old = an_jinja_str(run, call->argument[0]), with = an_jinja_str(run, call->argument[1]);
    return an_jinja_replace(run, an_jinja_str(run, call->self), old, with, an_jinja_integer_argument(run, call, 2, -1));
}

static jinja_value indent(jinja_run *run, const jinja_call *call) {
    if (call->self.kind != JINJA_STRING) return an_jinja_wrong_kind(run, call->name, call->self);
    jinja_value margin = indentation(run, call->given[0] ? call->argument[0] : jinja_int(4));
    jinja_value string = call->self, result = jinja_empty(JINJA_STRING);
    jinja_append_text(run, &string, "\n", 0); /* so that an empty last line counts */
    jinja_value lines = an_jinja_lines(run, string);
    for (size_t i = 0; i < lines.length; i++) {
        jinja_value line = jinja_at(lines, i);
        if (i) jinja_append_text(run, &result, "\n", 0);
        bool indented = i ? line.length || an_jinja_truth(call->argument[2]) : an_jinja_truth(call->argument[1]);
        if (indented) an_jinja_append(run, &result, margin);
        an_jinja_append(run, &result, line);
    }
    return result;
}

/* ---- Collections ---- */

static jinja_value generator(jinja_value list) {
    list.kind = JINJA_GENERATOR;
    return list;
}

/* Follows a path such as "function.name" or "0". With none, gives the item itself. */
static jinja_value follow(jinja_run *run, jinja_value item, jinja_value path) {
    if (path.kind == JINJA_NONE) return item;
    if (path.kind != JINJA_STRING) return an_jinja_item(run, item, path);
    for (size_t start = 0, end; start <= path.length && jinja_step(run); start = end + 1) {
        end = start;
        while (end < path.length && jinja_bytes(path)[end] != '.') end++;
        jinja_value key = jinja_part(path, start, end), index;
        bool numeric = key.length && an_jinja_scan_number(run, key, true, &index) == key.length;
        item = an_jinja_item(run, item, numeric ? index : key);
    }
    return item;
}

static jinja_value to_list(jinja_run *run, const jinja_call *call) { return an_jinja_iterate(run, call->self); }

static jinja_value end_item(jinja_run *run, const jinja_call *call) {
    jinja_value sequence = call->self.kind == JINJA_STRING ? call->self : an_jinja_iterate(run, call->self);
    return an_jinja_item(run, sequence, jinja_int(call->variant));
}

static jinja_value reverse(jinja_run *run, const jinja_call *call) {
    const jinja_value backwards[] = {jinja_empty(JINJA_NONE), jinja_empty(JINJA_NONE), jinja_int(-1)};
    if (call->self.kind == JINJA_STRING) return an_jinja_slice(run, call->self, backwards);
    jinja_value list = an_jinja_slice(run, an_jinja_iterate(run, call->self), backwards);
    return call->self.kind == JINJA_GENERATOR ? list : generator(list);
}

static jinja_value items(jinja_run *run, const jinja_call *call) {
    if (call->self.kind == JINJA_UNDEFINED) return jinja_empty(JINJA_GENERATOR);
    if (call->self.kind != JINJA_DICT) return an_jinja_wrong_kind(run, call->name, call->self);
    return generator(an_jinja_entries(run, call->self));
}

static jinja_value join(jinja_run *run, const jinja_call *call) {
    jinja_value list = an_jinja_iterate(run, call->self), result = jinja_empty(JINJA_STRING);
    jinja_value separator = call->given[0] ? an_jinja_str(run, call->argument[0]) : result;
    for (size_t i = 0; i < list.length && jinja_step(run); i++) {
        if (i) an_jinja_append(run, &result, separator);
        an_jinja_append(run, &result, an_jinja_str(run, follow(run, jinja_at(list, i), call->argument[1])));
    }
    return result;
}

/* What the items are compared by. */
static jinja_value keys_of(jinja_run *run, jinja_value list, jinja_value path, jinja_value case_sensitive) {
    jinja_value keys = jinja_empty(JINJA_LIST);
    for (size_t i = 0; i < list.length && jinja_ok(run); i++) {
        jinja_value key = follow(run, jinja_at(list, i), path);
        bool fold = key.kind == JINJA_STRING && !an_jinja_truth(case_sensitive);
        an_jinja_push(run, &keys, fold ? an_jinja_change_case(run, key, JINJA_LOWER) : key);
    }
    return keys;
}

static jinja_value sort(jinja_run *run, const jinja_call *call) {
    jinja_value list = an_jinja_iterate(run, call->self);
    jinja_value keys = keys_of(run, list, call->argument[2], call->argument[1]);
    return an_jinja_sort(run, list, keys, an_jinja_truth(call->argument[0]));
}

static jinja_value sort_dict(jinja_run *run, const jinja_call *call) {
    if (call->self.kind != JINJA_DICT) return an_jinja_wrong_kind(run, call->name, call->self);
    bool by_value = jinja_text_is(call->argument[1], "value");
    if (call->given[1] && !by_value && !jinja_text_is(call->argument[1], "key"))
        return jinja_invalid(run, "`dictsort` sorts by \"key\" or by \"value\"");
    jinja_value entries = an_jinja_entries(run, call->self);
    jinja_value keys = keys_of(run, entries, jinja_int(by_value), call->argument[0]);
    return an_jinja_sort(run, entries, keys, an_jinja_truth(call->argument[2]));
}

static jinja_value extreme(jinja_run *run, const jinja_call *call) {
    jinja_value list = an_jinja_iterate(run, call->self);
    jinja_value keys = keys_of(run, list, call->argument[1], call->argument[0]);
    return jinja_at(an_jinja_sort(run, list, keys, call->variant), 0);
}

static jinja_value unique(jinja_run *run, const jinja_call *call) {
    jinja_value list = an_jinja_iterate(run, call->self), result = jinja_empty(JINJA_GENERATOR);
    jinja_value keys = keys_of(run, list, call->argument[1], call->argument[0]), seen = an_jinja_dict(run);
    for (size_t i = 0; i < keys.length; i++) {
        if (!an_jinja_get(run, seen, jinja_at(keys, i))) an_jinja_push(run, &result, jinja_at(list, i));
        an_jinja_set(run, seen, jinja_at(keys, i), jinja_bool(true));
    }
    return generator(result);
}

/* These filters take any false value, none included, for an empty list. */
static jinja_value items_if_any(jinja_run *run, jinja_value value) {
    return an_jinja_truth(value) ? an_jinja_iterate(run, value) : jinja_empty(JINJA_LIST);
}

/* Applies the filter or test that the first of the arguments names. */
static jinja_value apply_named(jinja_run *run, bool filter, jinja_arguments arguments, jinja_value item) {
    jinja_value name = arguments.items[0].value;
    const jinja_builtin *builtin = filter ? an_jinja_filter(name) : an_jinja_test(name);
    if (!builtin) return an_jinja_refuse(run, filter ? "filter" : "test", name);
    return an_jinja_invoke(run, builtin, item, (jinja_arguments){arguments.items + 1, arguments.count - 1});
}

static jinja_value get_attribute(jinja_run *run, const jinja_call *call) {
    jinja_value found = follow(run, call->self, call->argument[0]);
    return found.kind == JINJA_UNDEFINED && call->argument[1].kind != JINJA_NONE ? call->argument[1] : found;
}

static jinja_value map(jinja_run *run, const jinja_call *call) {
    static const jinja_builtin by_attribute = {
        .name = "map", .function = get_attribute, .parameters = {"attribute", "default"}, .required = 1};
    bool by_filter = call->rest.count && !call->rest.items[0].name.length;
    jinja_value list = items_if_any(run, call->self), result = jinja_empty(JINJA_GENERATOR);
    for (size_t i = 0; i < list.length && jinja_ok(run); i++)
        an_jinja_push(run, &result,
                      by_filter ? apply_named(run, true, call->rest, jinja_at(list, i))
                                : an_jinja_invoke(run, &by_attribute, jinja_at(list, i), call->rest));
    return result;
}

static jinja_value select_items(jinja_run *run, const jinja_call *call) {
    jinja_value list = items_if_any(run, call->self), result = jinja_empty(JINJA_GENERATOR);
    for (size_t i = 0; i < list.length && jinja_step(run); i++) {
        jinja_value tested = follow(run, jinja_at(list, i), call->argument[0]);
        if (call->rest.count) tested = apply_named(run, false, call->rest, tested);
        if (an_jinja_truth(tested) == call->variant) an_jinja_push(run, &result, jinja_at(list, i));
    }
    return result;
}

static const jinja_builtin filters[] = {
    {.name = "default", .function = or_default, .parameters = {"default_value", "boolean"}},
    {.name = "d", .function = or_default, .parameters = {"default_value", "boolean"}},
    {.name = "length", .function = length},
    {.name = "count", .function = length},
    {.name = "string", .function = to_string, .variant = false},
    {.name = "safe", .function = to_string, .variant = true},
    {.name = "escape", .function = escape},
    {.name = "e", .function = escape},
    {.name = "tojson", .function = to_json, .parameters = {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {.name = "abs", .function = absolute},
    {.name = "int", .function = to_number, .parameters = {"default"}, .variant = JINJA_INT},
    {.name = "float", .function = to_number, .parameters = {"default"}, .variant = JINJA_FLOAT},
    {.name = "trim", .function = trim, .parameters = {"chars"}},
    {.name = "lower", .function = change_case, .variant = JINJA_LOWER},
    {.name = "upper", .function = change_case, .variant = JINJA_UPPER},
    {.name = "capitalize", .function = change_case, .variant = JINJA_CAPITALIZE},
    {.name = "title", .function = title},
    {.name = "replace", .function = replace, .parameters = {"old", "new", "count"}, .required = 2},
    {.name = "indent", .function = indent, .parameters = {"width", "first", "blank"}},
    {.name = "list", .function = to_list},
    {.name = "first", .function = end_item, .variant = 0},
    {.name = "last", .function = end_item, .variant = -1},
    {.name = "reverse", .function = reverse},
    {.name = "items", .function = items},
    {.name = "join", .function = join, .parameters = {"d", "attribute"}},
    {.name = "sort", .function = sort, .parameters = {"reverse", "case_sensitive", "attribute"}},
    {.name = "dictsort", .function = sort_dict, .parameters = {"case_sensitive", "by", "reverse"}},
    {.name = "min", .function = extreme, .parameters = {"case_sensitive", "attribute"}, .variant = false},
    {.name = "max", .function = extreme, .parameters = {"case_sensitive", "attribute"}, .variant = true},
    {.name = "unique", .function = unique, .parameters = {"case_sensitive", "attribute"}},
    {.name = "map", .function = map, .variadic = true},
    {.name = "select", .function = select_items, .variant = true, .variadic = true},
    {.name = "reject", .function = select_items, .variant = false, .variadic = true},
    {.name = "selectattr",
     .function = select_items,
     .parameters = {"attribute"},
     .required = 1,
     .variant = true,
     .variadic = true},
    {.name = "rejectattr",
     .function = select_items,
     .parameters = {"attribute"},
     .required = 1,
     .variant = false,
     .variadic = true},
};

const jinja_builtin *an_jinja_filter(jinja_value name) {
    return an_jinja_find_builtin(filters, AN_COUNT(filters), name);
}
