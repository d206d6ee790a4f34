/* sampling.h: the sampling settings in generation_config.json. */
#pragma once

#include "model/fields.h"

/* generation_config.json's settings, or the values that do nothing. A model that does not sample has temperature 0. */
typedef struct {
    float temperature, top_p, min_p, repetition_penalty, presence_penalty, frequency_penalty;
    int32_t top_k;
} an_sampling_defaults;

an_sampling_defaults an_sampling_defaults_read(const an_fields *generation);
