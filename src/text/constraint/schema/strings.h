/* strings.h: a string is one of a list of words, or follows an automaton, or is free; each within its lengths. */
#pragma once

#include "text/constraint/schema/compiler.h"

void an_schema_fill_string(an_schemas *c, an_schema_terms terms, an_schema_shape *shape);
/* Fills `needs`, which has room for `least` times the automaton's states, and makes it the shape's. */
void an_schema_tabulate_needs(an_schema_shape *shape, uint32_t *needs);
