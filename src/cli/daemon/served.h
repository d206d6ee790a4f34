/* served.h: the language models of a command that serves them. */
#pragma once

#include "cli/core/option.h"
#include "service/service.h"

/* The table is for an an_service_settings. */
extern const an_option an_served_model_options[];

/* Finds each of `names`, which NULL ends, downloads it if need be, validates it, and adds it to the settings' models.
 * It also checks their model directory. Call an_served_free even after a failure. */
an_code an_served_find(an_service_settings *settings, const char *const *names, an_error *error);
void an_served_free(an_service_settings *settings);
