/* reports.h: the JSON that the command line and the server share. Each gives NULL if memory ran out. */
#pragma once

#include "base/json.h"
#include "ir/diagnostics.h"

/* {"name", "dtype", "shape", "byte_length"}, with null for what is known only at run time. `name` may be NULL. */
json_t *an_tensor_json(const char *name, const an_type *type);
json_t *an_diagnostics_json(const an_diagnostics *list);
json_t *an_fallbacks_json(const anneal_fallback *fallbacks, size_t count);
json_t *an_warnings_json(const anneal_program_info *info);
