/* keywords.h: reading single keywords. One that is neither enforced nor refused is an annotation, as the specification
 * says. */
#pragma once

#include "text/constraint/schema/compiler.h"

/* Refuses a keyword that is malformed, or that cannot be enforced. */
void an_keywords_check(an_schemas *c, const json_t *schema);
/* A bit for each an_json_kind that the terms' types allow. `*whole` says that numbers must be integers. */
unsigned an_keywords_allowed_kinds(an_schema_terms terms, bool *whole);
/* The tightest of two keywords, such as minItems and maxItems, into `least` and `most`. */
void an_keywords_read_counts(an_schema_terms terms, const char *least, const char *most, an_schema_shape *shape);
/* A schema that only this value meets. */
const json_t *an_keywords_schema_of_value(an_schemas *c, const json_t *value);
