/* model_resolve.h: from a caller's name for a model to its folder, and the list of names that lead to one. */
#pragma once

#include "base/json.h"
#include "service/models/model_location.h"

/* Fills in the folder, and the view's name and source. The folder need not be valid. */
an_code an_model_resolve(an_call *call, const char *name, an_model_location *out);
/* An object whose keys are the names: the operator's, then the model directory's, then the Hugging Face cache's. */
an_code an_model_list_names(const an_service_settings *settings, json_t **out, an_error *error);
