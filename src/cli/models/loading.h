/* loading.h: from the MODEL operand to a loaded model, the same way for every command. */
#pragma once

#include "cli/core/option.h"

#define AN_ABOUT_MODEL                                                                                                 \
    "MODEL is a folder, or a Hugging Face name (org/name[@revision]) that is downloaded on first use."

/* Both tables are for an anneal_load_options. The second has only the first's backend, weights and context. */
extern const an_option an_loading_options[], an_loading_form_options[];
/* "exact", "int8" or "int4". */
const char *an_loading_weights_name(anneal_weights weights);

/* The model's folder, to be freed, downloaded first if need be. */
an_code an_loading_find(const char *model, bool text_only, char **out, an_error *error);
an_code an_loading_open(const char *model, anneal_load_options options, anneal_model **out, an_error *error);
