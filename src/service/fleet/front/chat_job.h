/* chat_job.h: jobs for a worker that has a certain language model. */
#pragma once

#include "service/fleet/front/job.h"
#include "service/models/model_types.h"

/* The default model of the oldest worker that has one, or "". `workers` are those of an_front_status. */
const char *an_chat_job_default_model(const json_t *workers);
/* Sends the order through the job's pipe. `op` names one of the worker's handlers. */
an_code an_chat_job_start(an_front_job *job, const char *op, const an_generation_order *order, size_t slots);
