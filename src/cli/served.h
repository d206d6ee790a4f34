/* served.h: the language models of a command that serves them. */
#pragma once

#include "cli/options.h"
#include "service/core/service.h"

/* Their fields are an an_service_settings. */
extern const an_option an_served_model_options[];

/* Start from {0}. */
typedef struct {
    an_named_model *models;
    size_t count;
} an_served;

/* As an_parse_arguments. It then finds each MODEL, downloading it if need be, validates it, and completes the settings.
 */
bool an_read_served(const an_syntax *syntax, char **arguments, an_service_settings *settings, an_served *served,
                    int *status);
void an_served_free(an_served *served);
