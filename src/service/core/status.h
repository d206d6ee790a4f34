/* status.h: whether a service can take work, and how busy it is. */
#pragma once

#include "base/json.h"
#include "service/core/call.h"

/* Fails on a front whose Redis does not answer, or would refuse a job. Anyone may see the message: it has the code of
 * Redis's refusal, such as OOM, and does not say where Redis is. */
an_code an_status_check_ready(an_call *call);
/* On a front, sets `is_front` even if it then fails, overwrites the figures that are the whole fleet's, and gives an
 * array of the workers' announcements, oldest first. Any other service leaves `usage` as it is, and gives NULL.
 * `workers` may be NULL. */
an_code an_status_read(an_call *call, an_usage *usage, json_t **workers);
