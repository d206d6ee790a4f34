/* models.h: a front's language models are those that its workers announce. */
#pragma once

#include "service/models/model_types.h"

/* Entries of ops.h */
an_code an_front_models_each(an_call *call, an_model_visit_fn *visit, void *user);
an_code an_front_models_each_loaded(an_call *call, an_model_visit_fn *visit, void *user);
an_code an_front_models_describe(an_call *call, const char *name, an_model_view *out);
an_code an_front_models_load(an_call *call, const char *name, double keep_s, an_model_view *out);
an_code an_front_models_unload(an_call *call, const char *name, an_model_view *out);
an_code an_front_models_switch(an_call *call, const char *name, an_model_view *out);
an_code an_front_models_save_preferences(an_call *call, an_preference_change change);
