/* schema.h: compiles JSON Schemas to rules. docs/structured-output.md lists the keywords. */
#pragma once

#include <jansson.h>

#include "text/constraint/schema/format_cache.h"
#include "text/constraint/schema/rules.h"

/* The owner of any number of rules. Matching never changes them, so any number of threads may match at once. */
typedef struct an_schemas an_schemas;

enum {
    AN_SCHEMA_OF_OBJECT = 1, /* only objects count */
    AN_SCHEMA_LENIENT = 2,   /* keywords that cannot be enforced are passed over */
    AN_SCHEMA_CLOSED = 4,    /* an object that lists properties gets no others, unless the schema allows them */
};

/* NULL if memory ran out. The meter is told of the memory that compiling takes past the first megabyte. `formats` may
 * be NULL, and must outlive the rules. */
an_schemas *an_schemas_new(an_meter meter, an_format_cache *formats);
void an_schemas_free(an_schemas *schemas);
/* A failure names the keyword, and leaves `schemas` fit only to be freed. A schema that no value meets fails too. */
an_code an_schema_compile(an_schemas *schemas, const json_t *schema, unsigned flags, const an_schema_rule **out,
                          an_error *error);
/* The memory that it holds. */
size_t an_schemas_bytes(const an_schemas *schemas);
/* The shapes that a text's first byte does not tell from another of their rule. A matcher follows no more at once. */
size_t an_schemas_branches(const an_schemas *schemas);
