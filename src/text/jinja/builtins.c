#include "text/jinja/builtins.h"

#include "text/jinja/text.h"

const jinja_builtin *an_jinja_find_builtin(const jinja_builtin *table, size_t count, jinja_value name) {
    if (name.kind != JINJA_STRING) return NULL;
    for (size_t i = 0; i < count; i++)
        if (table[i].name[0] == jinja_bytes(name)[0] && jinja_text_is(name, table[i].name)) return &table[i];
    return NULL;
}

jinja_value an_jinja_refuse(jinja_run *run, const char *what, jinja_value name) {
    if (name.kind != JINJA_STRING) return jinja_invalid(run, "%s cannot name a %s", an_jinja_kind_name(name), what);
    return jinja_unsupported(run, "the %s `%.*s` is not supported", what, JINJA_SHOW(name));
}

/* JINJA_MAX_PARAMETERS if the argument matches none. */
static size_t parameter_for(const jinja_builtin *builtin, jinja_value name, size_t position) {
    for (size_t i = 0; i < JINJA_MAX_PARAMETERS && builtin->parameters[i]; i++)
        if (name.length ? jinja_text_is(name, builtin->parameters[i]) : i == position) return i;
    return JINJA_MAX_PARAMETERS;
}

jinja_value an_jinja_invoke(jinja_run *run, const jinja_builtin *builtin, jinja_value self, jinja_arguments arguments) {
    jinja_call call = {.name = builtin->name, .variant = builtin->variant, .self = self};
    for (size_t i = 0; i < JINJA_MAX_PARAMETERS; i++) call.argument[i] = jinja_empty(JINJA_NONE);
    for (size_t i = 0; i < arguments.count; i++) {
        const jinja_binding *argument = &arguments.items[i];
        size_t at = parameter_for(builtin, argument->name, i);
        if (at < JINJA_MAX_PARAMETERS && !call.given[at]) {
            call.argument[at] = argument->value;
            call.given[at] = true;
        } else if (builtin->variadic) {
            call.rest = (jinja_arguments){argument, arguments.count - i};
            break;
        } else if (argument->name.length) {
            return jinja_unsupported(run, "`%s` does not support the argument `%.*s`", builtin->name,
                                     JINJA_SHOW(argument->name));
        } else {
            return jinja_unsupported(run, "`%s` does not support %zu arguments", builtin->name, arguments.count);
        }
    }
    for (int i = 0; i < builtin->required; i++)
        if (!call.given[i])
            return jinja_invalid(run, "`%s` needs the argument `%s`", builtin->name, builtin->parameters[i]);
    if (!an_jinja_enter(run)) return jinja_undefined();
    jinja_value result = builtin->function(run, &call);
    jinja_leave(run);
    return result;
}

jinja_value an_jinja_string_argument(jinja_run *run, const jinja_call *call, int index) {
    if (call->argument[index].kind == JINJA_STRING) return call->argument[index];
    an_jinja_wrong_kind(run, call->name, call->argument[index]);
    return jinja_empty(JINJA_STRING);
}

int64_t an_jinja_integer_argument(jinja_run *run, const jinja_call *call, int index, int64_t absent) {
    if (jinja_is_integer(call->argument[index])) return call->argument[index].integer;
    if (call->argument[index].kind != JINJA_NONE) an_jinja_wrong_kind(run, call->name, call->argument[index]);
    return absent;
}
