/* numbers.h: a number's bounds, as decimal digits that the matcher compares with those being written.
 *
 * A reader turns the digits into a double. A bound becomes the shortest digits that give the nearest double that is
 * allowed, and since rounding keeps order, all digits within those read back as allowed too. */
#pragma once

#include "text/constraint/schema/compiler.h"

void an_schema_fill_number(an_schemas *c, an_schema_terms terms, an_schema_shape *shape);
/* Negative, zero or positive. A missing bound is the largest. */
int an_schema_compare_decimals(an_schema_decimal a, an_schema_decimal b);
