#include "service/programs/lease_limits.h"

#include <inttypes.h>

#include "base/assert.h"
#include "service/core/service_internal.h"

an_code an_lease_limits_count(an_call *call, bool replaces) {
    an_service *service = call->service;
    size_t most = (size_t)service->settings.max_kernels + (replaces ? 1 : 0);
    pthread_mutex_lock(&service->lock);
    bool fits = service->usage.leases < most;
    if (fits) service->usage.leases++;
    pthread_mutex_unlock(&service->lock);
    if (fits) return ANNEAL_OK;
    return an_refuse(call, AN_TOO_LARGE, "the server holds %d kernels and models, which is its limit: free one first",
                     service->settings.max_kernels);
}

/* A state takes 32 bits an element, as on the CPU. */
static uint64_t state_bytes(const anneal_program_info *info) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < info->state_count; i++)
        bytes += (uint64_t)info->states[i]->byte_length / anneal_dtype_size(info->states[i]->dtype) * sizeof(float);
    return bytes;
}

an_code an_lease_limits_count_state(an_call *call, an_lease *lease, const an_lease *replaced) {
    an_service *service = call->service;
    lease->state_bytes = state_bytes(an_lease_info(lease));
    pthread_mutex_lock(&service->lock);
    service->usage.kernel_bytes += lease->state_bytes;
    uint64_t total = service->usage.kernel_bytes;
    if (replaced) total -= replaced->state_bytes;
    if (replaced && replaced->compiled->users == 1) total -= replaced->compiled->bytes;
    pthread_mutex_unlock(&service->lock);
    if (total <= service->settings.kernel_memory) return ANNEAL_OK;
    return an_refuse(call, AN_TOO_LARGE, "kernels would hold %" PRIu64 " bytes, and the limit is %" PRIu64, total,
                     service->settings.kernel_memory);
}

void an_lease_limits_uncount(const an_lease *lease) {
    an_service *service = lease->service;
    pthread_mutex_lock(&service->lock);
    AN_ASSERT(service->usage.leases > 0 && service->usage.kernel_bytes >= lease->state_bytes);
    service->usage.leases--;
    service->usage.kernel_bytes -= lease->state_bytes;
    pthread_mutex_unlock(&service->lock);
}

/* Gives the working memory of all programs together. */
static uint64_t update_working_bytes(an_service *service, an_shared_program *compiled, bool trim) {
    uint64_t bytes = an_max(an_program_bytes(compiled->program, trim), compiled->at_rest) - compiled->at_rest;
    pthread_mutex_lock(&service->lock);
    uint64_t total = service->usage.working_bytes - compiled->working_bytes + bytes;
    service->usage.working_bytes = total;
    compiled->working_bytes = bytes;
    pthread_mutex_unlock(&service->lock);
    return total;
}

void an_lease_limits_count_working_memory(const an_lease *lease) {
    an_service *service = lease->service;
    uint64_t total = update_working_bytes(service, lease->compiled, false);
    if (total > service->settings.kernel_memory) (void)update_working_bytes(service, lease->compiled, true);
}
