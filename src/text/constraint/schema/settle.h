/* settle.h: what can be known only once every rule has its shapes. */
#pragma once

#include "text/constraint/schema/compiler.h"

/* Finds which rules and shapes are possible, and checks that no value can meet two branches of a oneOf. */
void an_schema_settle(an_schemas *c);
