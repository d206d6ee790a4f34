/* speed.h: times prefill and decode through the public API, with random tokens and greedy sampling. */
#pragma once

#include "base/error.h"

typedef struct {
    int32_t prompt;        /* tokens in each prompt of the prefill test */
    int32_t generate;      /* timed steps in the decode test */
    int32_t depth;         /* positions that are filled before the decode test's one-token prompt */
    int32_t parallel;      /* sequences */
    int32_t prefill_chunk; /* as the model was loaded */
} an_speed_workload;

/* Each gives tokens a second, over all sequences together. */
an_code an_speed_prefill(anneal_model *model, const anneal_info *info, const an_speed_workload *work, double *rate,
                         an_error *error);
an_code an_speed_decode(anneal_model *model, const anneal_info *info, const an_speed_workload *work, double *rate,
                        an_error *error);
