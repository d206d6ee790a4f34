/* filters.h: what may follow `|`. */
#pragma once

#include "text/jinja/builtins.h"

/* NULL for a name that is not supported. */
const jinja_builtin *an_jinja_filter(jinja_value name);
