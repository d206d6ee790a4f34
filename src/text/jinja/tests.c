#include "text/jinja/tests.h"

#include "text/jinja/collections.h"
#include "text/jinja/operators.h"

#define KIND(name) (1 << JINJA_##name)

enum {
    /* An undefined value has a length and items, as far as Python can tell. */
    SEQUENCES = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(VIEW) | KIND(DICT),
    CALLABLES = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(BUILTIN),
};

static jinja_value is_kind(jinja_run *run, const jinja_call *call) {
    (void)run;
    return jinja_bool(call->variant & (1 << call->self.kind));
}

static jinja_value is_boolean(jinja_run *run, const jinja_call *call) {
    (void)run;
    return jinja_bool(call->self.kind == JINJA_BOOL && call->self.integer == call->variant);
}

static jinja_value has_remainder(jinja_run *run, const jinja_call *call) {
    jinja_value divisor = call->given[0] ? call->argument[0] : jinja_int(2);
    jinja_value remainder = an_jinja_apply(run, JINJA_MODULO, call->self, divisor);
    return jinja_bool(an_jinja_equal(run, remainder, jinja_int(call->variant)));
}

static jinja_value compare(jinja_run *run, const jinja_call *call) {
    return an_jinja_apply(run, (jinja_operator)call->variant, call->self, call->argument[0]);
}

static jinja_value is_same(jinja_run *run, const jinja_call *call) {
    jinja_value other = call->argument[0];
    if (other.kind != JINJA_NONE && other.kind != JINJA_BOOL)
        return jinja_unsupported(run, "`sameas` is supported only with true, false and none");
    return jinja_bool(call->self.kind == other.kind && an_jinja_equal(run, call->self, other));
}

#define COMPARISON(spelling, op)                                                                                       \
    { .name = (spelling), .function = compare, .parameters = {"other"}, .required = 1, .variant = (op) }

static const jinja_builtin tests[] = {
    {.name = "defined", .function = is_kind, .variant = ~KIND(UNDEFINED)},
    {.name = "undefined", .function = is_kind, .variant = KIND(UNDEFINED)},
    {.name = "none", .function = is_kind, .variant = KIND(NONE)},
    {.name = "boolean", .function = is_kind, .variant = KIND(BOOL)},
    {.name = "integer", .function = is_kind, .variant = KIND(INT)},
    {.name = "float", .function = is_kind, .variant = KIND(FLOAT)},
    {.name = "number", .function = is_kind, .variant = KIND(BOOL) | KIND(INT) | KIND(FLOAT)},
    {.name = "string", .function = is_kind, .variant = KIND(STRING)},
    {.name = "mapping", .function = is_kind, .variant = KIND(DICT)},
    {.name = "sequence", .function = is_kind, .variant = SEQUENCES},
    {.name = "iterable", .function = is_kind, .variant = SEQUENCES | KIND(GENERATOR) | KIND(LOOP)},
    {.name = "callable", .function = is_kind, .variant = CALLABLES},
    {.name = "true", .function = is_boolean, .variant = 1},
    {.name = "false", .function = is_boolean, .variant = 0},
    {.name = "odd", .function = has_remainder, .variant = 1},
    {.name = "even", .function = has_remainder, .variant = 0},
    {.name = "divisibleby", .function = has_remainder, .parameters = {"num"}, .required = 1},
    {.name = "sameas", .function = is_same, .parameters = {"other"}, .required = 1},
    COMPARISON("in", JINJA_IN),
    COMPARISON("==", JINJA_EQUAL),
    COMPARISON("eq", JINJA_EQUAL),
    COMPARISON("equalto", JINJA_EQUAL),
    COMPARISON("!=", JINJA_NOT_EQUAL),
    COMPARISON("ne", JINJA_NOT_EQUAL),
    COMPARISON("<", JINJA_LESS),
    COMPARISON("lt", JINJA_LESS),
    COMPARISON("lessthan", JINJA_LESS),
    COMPARISON("<=", JINJA_LESS_EQUAL),
    COMPARISON("le", JINJA_LESS_EQUAL),
    COMPARISON(">", JINJA_GREATER),
    COMPARISON("gt", JINJA_GREATER),
    COMPARISON("greaterthan", JINJA_GREATER),
    COMPARISON(">=", JINJA_GREATER_EQUAL),
    COMPARISON("ge", JINJA_GREATER_EQUAL),
};

const jinja_builtin *an_jinja_test(jinja_value name) { return an_jinja_find_builtin(tests, AN_COUNT(tests), name); }
