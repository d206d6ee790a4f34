/* submissions.h: evaluations that the caller comes back for. */
#pragma once

#include "service/programs/kernels.h"

typedef enum { AN_QUEUED, AN_EXECUTING, AN_COMPLETED, AN_FAILED, AN_WITHDRAWN } an_stage;
const char *an_stage_name(an_stage stage);

/* A copy, from one moment. Start from {0}, and free `outputs`. */
typedef struct {
    char id[33];
    an_stage stage;
    char backend[128];
    an_items outputs;   /* if completed */
    an_failure failure; /* if failed */
} an_submission_view;

/* Checks and admits it before it returns. The call's deadline goes with it. */
an_code an_submit(an_call *call, an_kernel *kernel, const an_items *inputs, an_submission_view *out);
an_code an_find_submission(an_call *call, const char *id, an_submission_view *out);
/* One that has finished, or has begun to change its kernel's state, stays as it is. */
an_code an_cancel_submission(an_call *call, const char *id, an_submission_view *out);
