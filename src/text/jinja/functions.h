/* functions.h: the global functions of Jinja and of transformers. */
#pragma once

#include "text/jinja/builtins.h"

/* NULL for a name that is not supported. */
const jinja_builtin *an_jinja_function(jinja_value name);
