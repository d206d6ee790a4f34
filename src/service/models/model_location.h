/* model_location.h: where a model's name leads. */
#pragma once

#include "service/models/model_types.h"

typedef struct {
    an_model_view view; /* its name and source, and whatever else has been found out since */
    char folder[4096];  /* with links resolved, so that two names for one model share it */
} an_model_location;
