/* containers.h: arrays and objects. What lies at one place inside must meet what each term says about that place. */
#pragma once

#include "text/constraint/schema/compiler.h"

void an_schema_fill_array(an_schemas *c, an_schema_terms terms, an_schema_shape *shape);
void an_schema_fill_object(an_schemas *c, an_schema_terms terms, an_schema_shape *shape);
/* Once it is known which rules are possible: fills in what the matcher needs to keep the order. */
void an_schema_order_properties(an_schemas *c, an_schema_shape *object);
