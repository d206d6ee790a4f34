/* local_submissions.h: submissions in this process. Each waits for its turn on a thread of its own, as any caller does,
 * so admission bounds their number. */
#pragma once

#include "service/programs/program_types.h"

an_code an_local_submissions_open(an_service *service, an_error *error);
/* All must have finished. It may be called without an open. */
void an_local_submissions_close(an_service *service);
/* Frees the finished ones that have been kept for long enough. */
void an_local_submissions_prune(an_service *service);

/* Entries of ops.h */
an_code an_local_submission_start(an_call *call, an_lease *lease, const an_items *inputs, an_submission_view *out);
an_code an_local_submission_find(an_call *call, const char *id, an_submission_view *out);
an_code an_local_submission_cancel(an_call *call, const char *id, an_submission_view *out);
