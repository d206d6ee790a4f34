#include "service/programs/outputs.h"

#include <inttypes.h>

#include "service/core/service_internal.h"

an_code an_outputs_reserve(an_call *call, uint64_t bytes) {
    uint64_t limit = call->service->settings.max_output, wanted = call->held_bytes + bytes;
    if (wanted > limit)
        return an_refuse(call, AN_TOO_LARGE, "the outputs take more than %" PRIu64 " bytes, which is the limit", limit);
    if (wanted <= call->reserved_bytes) return ANNEAL_OK;
    AN_TRY(an_call_reserve(call, (uint64_t)((double)(wanted - call->reserved_bytes) * call->output_weight)));
    call->reserved_bytes = wanted;
    return ANNEAL_OK;
}

an_code an_outputs_expect(an_call *call, const an_items *described) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < described->count; i++) bytes += an_outputs_known_bytes(&described->at[i].type);
    return an_outputs_reserve(call, bytes);
}

an_code an_outputs_hold(an_call *call, uint64_t bytes) {
    AN_TRY(an_outputs_reserve(call, bytes));
    call->held_bytes += bytes;
    return ANNEAL_OK;
}

void an_outputs_discard(an_call *call, an_items *outputs) {
    call->held_bytes -= an_items_bytes(outputs);
    an_items_free(outputs);
}
