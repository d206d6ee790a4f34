/* evaluate.h: a front's evaluations and submissions. They are the same job, except that Redis keeps a submission's
 * result. These are entries of ops.h. */
#pragma once

#include "service/programs/program_types.h"

an_code an_front_evaluate(an_call *call, an_lease *lease, const an_item *inputs, size_t count, an_items *outputs);
an_code an_front_reset_state(an_call *call, an_lease *lease);
an_code an_front_submission_start(an_call *call, an_lease *lease, const an_items *inputs, an_submission_view *out);
an_code an_front_submission_find(an_call *call, const char *id, an_submission_view *out);
an_code an_front_submission_cancel(an_call *call, const char *id, an_submission_view *out);
