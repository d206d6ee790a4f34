/* answer.h: makes one reply and shows it, as it comes or as JSON. */
#pragma once

#include "base/error.h"

typedef struct {
    bool json;
    bool converse; /* the request is a turn in the model's conversation */
    double load_s;
} an_answer_options;

/* Ctrl-C ends the reply early, which is not a failure. */
an_code an_answer_show(anneal_model *model, const anneal_request *request, const an_answer_options *options,
                       an_error *error);
