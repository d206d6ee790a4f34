/* models.h: the language models that callers may use, and which of them are in memory.
 *
 * A name is one that the operator gave, a folder under the model directory, or a model that is already in the Hugging
 * Face cache. NULL and "default" stand for the default model. No name ever starts a download. */
#pragma once

#include "service/models/model_types.h"
#include "service/models/preferences.h"

/* Visits each model that passes validation. */
an_code an_models_each(an_call *call, an_model_visit_fn *visit, void *user);
/* Visits those in memory. It reads no file. `visit` may run with the service's lock held. */
an_code an_models_each_loaded(an_call *call, an_model_visit_fn *visit, void *user);
an_code an_models_describe(an_call *call, const char *name, an_model_view *out);

/* `keep_s` is how long it stays once idle: NAN for the server's setting, INFINITY for ever. */
an_code an_models_load(an_call *call, const char *name, double keep_s, an_model_view *out);
/* The memory is freed once the requests that use the model have ended. */
an_code an_models_unload(an_call *call, const char *name, an_model_view *out);
/* Loads it, and only then makes it the default and lets the old default go. */
an_code an_models_switch(an_call *call, const char *name, an_model_view *out);

/* Validates the change, writes it to the settings file, and puts it in force. After a failure nothing has changed. */
an_code an_models_save_preferences(an_call *call, an_preference_change change);
