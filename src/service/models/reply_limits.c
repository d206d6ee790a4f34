#include "service/models/reply_limits.h"

#include <inttypes.h>

#include "service/core/service_internal.h"

an_code an_reply_check_bytes(an_call *call, uint64_t bytes, const char *what, const char *cure) {
    uint64_t limit = call->service->settings.max_output;
    if (bytes <= limit) return ANNEAL_OK;
    return an_refuse(call, AN_TOO_LARGE, "%s could take %" PRIu64 " bytes, and the limit is %" PRIu64 ": ask for %s",
                     what, bytes, limit, cure);
}

an_code an_reply_reserve_logprobs(an_call *call, const an_generation_order *order, int32_t most_tokens) {
    enum { LOGPROB_BYTES = 40 };              /* the engine's copy, the result's, and the caller's with its spelling */
    if (!call->count_bytes) return ANNEAL_OK; /* on a worker, whose front counts them */
    uint64_t count = order->count * (uint64_t)most_tokens * (uint64_t)(order->choices->logprobs + 1);
    AN_TRY(an_reply_check_bytes(call, count * LOGPROB_BYTES, "the log-probabilities",
                                "fewer tokens, choices or alternatives"));
    return an_call_reserve(call, count * LOGPROB_BYTES);
}
