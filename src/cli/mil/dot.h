/* dot.h: a function as a Graphviz cluster, with what the Neural Engine takes in green. */
#pragma once

#include "mil/lint.h"

/* Names hold only letters, digits and underscores, so the quotes around them need no escapes. */
void an_dot_draw(const an_func *func, an_lint_target target, an_buffer *out);
