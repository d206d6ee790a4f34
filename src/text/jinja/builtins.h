/* builtins.h: how filters, tests, methods and global functions are called. Each is a row in its own file's table. */
#pragma once

#include "text/jinja/value.h"

enum { JINJA_MAX_PARAMETERS = 4 };

/* A variable, or an argument, whose name is empty if it came by position. Those come first. */
typedef struct {
    jinja_value name, value;
} jinja_binding;

typedef struct {
    const jinja_binding *items;
    size_t count;
} jinja_arguments;

typedef struct {
    const char *name;
    int variant;
    jinja_value self;                           /* what is filtered or tested, or the method's object */
    jinja_value argument[JINJA_MAX_PARAMETERS]; /* by parameter; none if not given */
    bool given[JINJA_MAX_PARAMETERS];
    jinja_arguments rest; /* the arguments that matched no parameter, if the builtin is variadic */
} jinja_call;

typedef struct jinja_builtin {
    const char *name;
    jinja_value (*function)(jinja_run *run, const jinja_call *call);
    const char *parameters[JINJA_MAX_PARAMETERS];
    int required;
    int variant; /* tells apart the rows that share a function */
    bool variadic;
} jinja_builtin;

/* NULL if the table has no row of that name. */
const jinja_builtin *an_jinja_find_builtin(const jinja_builtin *table, size_t count, jinja_value name);
/* Fails with "the `what` `name` is not supported". */
jinja_value an_jinja_refuse(jinja_run *run, const char *what, jinja_value name);

jinja_value an_jinja_invoke(jinja_run *run, const jinja_builtin *builtin, jinja_value self, jinja_arguments arguments);
/* An argument of that type; the run fails if it is of another. `absent` stands for none. */
jinja_value an_jinja_string_argument(jinja_run *run, const jinja_call *call, int index);
int64_t an_jinja_integer_argument(jinja_run *run, const jinja_call *call, int index, int64_t absent);
