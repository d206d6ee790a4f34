/* settings_file.h: changes to the preferences, and the file that keeps them.
 *
 *     {"version": 1, "model": NAME or null, "backend": LIST, "fallback": NAME or null} */
#pragma once

#include "service/models/model_types.h"

/* Reads the file, if there is one, and puts in force what the command line does not overrule. */
an_code an_settings_file_open(an_service *service, an_error *error);
/* It may be called after a failed open, or none. */
void an_settings_file_close(an_service *service);

/* As an_models_save_preferences. */
an_code an_settings_file_save(an_call *call, an_preference_change change);
/* Makes this the default model until the service ends. The file stays as it is. */
void an_settings_file_override_model(an_service *service, const an_model_view *model);
