/* parser.h: tokens into statements. */
#pragma once

#include "text/jinja/syntax.h"

/* The template's statements, in the run's arena. Nothing writes to them afterwards. */
const jinja_node *an_jinja_parse(jinja_run *run, const char *source, size_t length);
