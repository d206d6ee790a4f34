/* submissions.h: evaluations that the caller comes back for. */
#pragma once

#include "service/programs/program_types.h"

/* Checks and admits it before it returns. The call's deadline goes with it. */
an_code an_submission_start(an_call *call, an_lease *lease, const an_items *inputs, an_submission_view *out);
an_code an_submission_find(an_call *call, const char *id, an_submission_view *out);
/* One that has finished, or has begun to change its lease's state, stays as it is. */
an_code an_submission_cancel(an_call *call, const char *id, an_submission_view *out);

const char *an_submission_stage_name(an_submission_stage stage);
/* The failure for an id that is not known. */
an_code an_submission_unknown(an_call *call, const char *id);
