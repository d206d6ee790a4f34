/* element.h: single elements of packed tensors. */
#pragma once

#include "ir/type.h"

/* Element i of packed elements of any number type, exactly (but for a uint64 above 2^53). */
double an_element_get(an_dtype dtype, const void *bytes, size_t i);
/* Stores a number as element i: floats round once to nearest, integers wrap. */
void an_element_set(an_dtype dtype, void *bytes, size_t i, double number);
