/* references.h: where a "$ref" leads. */
#pragma once

#include "text/constraint/schema/compiler.h"

void an_references_prepare(an_schemas *c);
/* Whether the string is a reference of the one kind that can be followed. */
bool an_references_is_pointer(const json_t *reference);
/* NULL after a failure. */
const json_t *an_references_follow(an_schemas *c, const json_t *reference);
