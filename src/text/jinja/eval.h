/* eval.h: walks a parsed template. */
#pragma once

#include "text/jinja/syntax.h"

/* The text that the statements write. `globals` is a dict, to which the template may add. */
jinja_value an_jinja_render(jinja_run *run, const jinja_node *statements, jinja_value globals);
