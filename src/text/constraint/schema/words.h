/* words.h: the values of a string's enum and the names of an object's properties, as sorted lists of code points. */
#pragma once

#include "text/constraint/schema/compiler.h"

/* `text` is UTF-8. */
an_schema_word an_schema_word_of(an_schemas *c, const char *text, size_t length);
/* For qsort. */
int an_schema_compare_words(const void *a, const void *b);
/* NULL if the shape has no such word. */
const an_schema_word *an_schema_find_word(const an_schema_shape *shape, const an_schema_word *word);
