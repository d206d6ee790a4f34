/* merge.h: makes one shape of a rule's many strings. The matcher follows each shape apart, for every token of the
 * vocabulary, so a thousand patterns would cost a thousand times what one does.
 *
 * It changes only the cost of matching. So it has a budget of its own, and leaves as they are the automata whose union
 * is too large. */
#pragma once

#include "text/constraint/schema/compiler.h"

/* For a settled rule. It leaves only possible shapes, in another order. */
void an_schema_merge_strings(an_schemas *c, an_schema_rule *rule);
