/* summary.h: what a model is and needs. It is built as JSON, which docs/cli.md describes, and printed from that. */
#pragma once

#include "base/json.h"
#include "model/folder.h"

/* The folder opened from `path` with no error. It fails for options that a load would refuse, but a backend that cannot
 * run the model only gets its reason in the summary. */
an_code an_summary_make(const an_folder *folder, const anneal_load_options *options, json_t **out, an_error *error);
/* Whether any of its backends can run the model. */
bool an_summary_has_backend(const json_t *summary);
void an_summary_print(const json_t *summary);
