/* methods.h: the methods of strings and dicts. None changes its object: transformers' sandbox forbids those that do. */
#pragma once

#include "text/jinja/builtins.h"

/* The method bound to its object, or undefined. */
jinja_value an_jinja_method(jinja_run *run, jinja_value object, jinja_value name);
