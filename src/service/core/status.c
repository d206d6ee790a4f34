#include "service/core/status.h"

#include "service/core/service_internal.h"
#include "service/ops.h"

an_code an_status_check_ready(an_call *call) { return call->service->ops->check_ready(call); }

an_code an_status_read(an_call *call, an_usage *usage, json_t **workers) {
    return call->service->ops->status(call, usage, workers);
}
