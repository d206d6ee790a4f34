/* reports.h: the JSON that the command line and the server share. Each gives NULL if memory ran out. */
#pragma once

#include "base/json.h"
#include "ir/diagnostics.h"

/* {"name", "dtype", "shape", "byte_length"}, with null for what is known only at run time. `name` may be NULL. */
json_t *an_report_tensor(const char *name, const an_type *type);
json_t *an_report_diagnostics(const an_diagnostics *list);
json_t *an_report_fallbacks(const anneal_fallback *fallbacks, size_t count);
json_t *an_report_warnings(const anneal_program_info *info);
/* an_report_tensor for each of the values. */
json_t *an_report_values(an_value *const *values, size_t count);
json_t *an_report_lint(const an_diagnostics *list);
json_t *an_report_port(const an_program *program, const an_buffer *text, const an_buffer *notes);
/* Adds where a reply was made, and how fast: "backend", "fallbacks", "timings" and any "device". */
json_t *an_report_add_origin(json_t *object, const anneal_result *result, double load_s);
