#include "service/programs/lease.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/assert.h"
#include "service/core/service_internal.h"
#include "service/ops.h"
#include "service/programs/compile.h"
#include "service/programs/lease_internal.h"

an_code an_lease_new(an_call *call, const an_program_source *source, const an_lease *replaced, an_lease **out) {
    *out = NULL;
    uint64_t limit = call->service->settings.kernel_memory;
    if (an_items_bytes(&source->weights) > limit)
        return an_in_field(
            call, an_refuse(call, AN_TOO_LARGE, "they pass the limit of %" PRIu64 " bytes for all kernels", limit),
            "weights");
    an_parsed_source parsed = {.source = source};
    AN_TRY(an_compile_choose_backends(call, &parsed, source->backend));
    an_code code = call->service->ops->lease_new(call, &parsed, replaced, out);
    an_compile_free(&parsed);
    return code;
}

an_code an_lease_new_unshared(an_call *call, an_parsed_source *parsed, const char *backend, an_lease **out) {
    AN_ASSERT(parsed->compilation.func);
    *out = NULL;
    AN_TRY(an_compile_choose_backends(call, parsed, backend));
    return call->service->ops->lease_new_unshared(call, parsed, backend, out);
}

an_lease *an_lease_hold(an_lease *lease) {
    if (!lease) return NULL;
    AN_ASSERT(lease->holders > 0);
    lease->holders++;
    return lease;
}

void an_lease_release(an_lease *lease) {
    if (!lease) return;
    an_service *service = lease->service;
    pthread_mutex_lock(&service->lock);
    AN_ASSERT(lease->holders > 0);
    lease->holders--;
    bool was_last = lease->holders == 0;
    pthread_mutex_unlock(&service->lock);
    if (was_last) service->ops->lease_free(lease);
}

an_lease_view an_lease_describe(const an_lease *lease) {
    return (an_lease_view){.name = lease->name,
                           .info = an_lease_info(lease),
                           .outputs = &lease->outputs,
                           .bytes = lease->compiled->bytes + lease->state_bytes};
}

an_lease_stats an_lease_statistics(an_lease *lease) {
    pthread_mutex_lock(&lease->service->lock);
    an_lease_stats stats = lease->stats;
    pthread_mutex_unlock(&lease->service->lock);
    return stats;
}

an_code an_lease_check_inputs(an_call *call, const an_lease *lease, const an_item *inputs, size_t count) {
    anneal_tensor *tensors = an_items_to_public(inputs, count);
    an_error *error = AN_ERROR(call);
    an_code code =
        tensors ? an_ports_check_inputs(lease->compiled->program, tensors, count, error) : an_no_memory(error);
    free(tensors);
    return an_in_field(call, code, "inputs");
}

void an_lease_note_evaluation(an_call *call, const an_lease *lease, double seconds) {
    call->evaluation_s = seconds;
    call->span.evaluation_s = seconds;
    (void)snprintf(call->span.backend, sizeof call->span.backend, "%s", an_lease_info(lease)->backend);
    if (lease->catalog == AN_CATALOG_MODELS) memcpy(call->span.model, lease->name, sizeof lease->name);
}
