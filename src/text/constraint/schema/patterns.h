/* patterns.h: one automaton for all the patterns and formats that apply to a string. */
#pragma once

#include "text/constraint/schema/compiler.h"

/* Sets the shape's automaton, and may lower `most`. */
void an_schema_read_patterns(an_schemas *c, an_schema_terms terms, an_schema_shape *shape);
