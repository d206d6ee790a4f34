/* json.h: jansson's parser, made safe when memory runs out. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* As json_loadb. Gives ANNEAL_NO_MEMORY, or ANNEAL_INVALID with the place and the reason in `fault`. */
an_code an_json_parse(const char *text, size_t length, size_t flags, json_t **out, json_error_t *fault);
