#include "service/programs/submissions.h"

#include "service/core/service_internal.h"
#include "service/ops.h"

an_code an_submission_start(an_call *call, an_lease *lease, const an_items *inputs, an_submission_view *out) {
    return call->service->ops->submission_start(call, lease, inputs, out);
}

an_code an_submission_find(an_call *call, const char *id, an_submission_view *out) {
    return call->service->ops->submission_find(call, id, out);
}

an_code an_submission_cancel(an_call *call, const char *id, an_submission_view *out) {
    return call->service->ops->submission_cancel(call, id, out);
}

const char *an_submission_stage_name(an_submission_stage stage) {
    static const char *const names[] = {[AN_SUBMISSION_QUEUED] = "queued",
                                        [AN_SUBMISSION_EXECUTING] = "executing",
                                        [AN_SUBMISSION_COMPLETED] = "completed",
                                        [AN_SUBMISSION_FAILED] = "failed",
                                        [AN_SUBMISSION_CANCELLED] = "cancelled"};
    return names[stage];
}

an_code an_submission_unknown(an_call *call, const char *id) {
    return an_refuse(call, AN_UNKNOWN_NAME, "there is no submission \"%.80s\"; finished ones are kept only for a while",
                     id);
}
