/* tests.h: what may follow `is`. */
#pragma once

#include "text/jinja/builtins.h"

/* NULL for a name that is not supported. */
const jinja_builtin *an_jinja_test(jinja_value name);
