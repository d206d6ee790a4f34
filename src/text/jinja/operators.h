/* operators.h: Python's operators, and Jinja's way of looking inside a value. */
#pragma once

#include "text/jinja/value.h"

typedef enum {
    JINJA_EQUAL,
    JINJA_NOT_EQUAL,
    JINJA_LESS,
    JINJA_LESS_EQUAL,
    JINJA_GREATER,
    JINJA_GREATER_EQUAL,
    JINJA_IN,
    JINJA_NOT_IN,
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_CONCATENATE,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_MODULO,
    JINJA_POWER,
    JINJA_AND, /* the evaluator applies these two, since they may skip their right side */
    JINJA_OR,
} jinja_operator;

const char *an_jinja_operator_name(jinja_operator op);
jinja_value an_jinja_apply(jinja_run *run, jinja_operator op, jinja_value a, jinja_value b);

/* `a.name` prefers a method to an item, and `a[key]` an item to a method. What is absent is undefined. */
jinja_value an_jinja_attribute(jinja_run *run, jinja_value object, jinja_value name);
jinja_value an_jinja_item(jinja_run *run, jinja_value object, jinja_value key);
/* The bounds are start, stop and step, each an integer or none. */
jinja_value an_jinja_slice(jinja_run *run, jinja_value object, const jinja_value bounds[3]);
