#include "service/programs/evaluate.h"

#include "base/assert.h"
#include "service/core/service_internal.h"
#include "service/ops.h"
#include "service/programs/lease_internal.h"

an_code an_evaluate(an_call *call, an_lease *lease, const an_item *inputs, size_t count, an_items *outputs) {
    AN_ASSERT(outputs->count == 0);
    return call->service->ops->evaluate(call, lease, inputs, count, outputs);
}

an_code an_evaluate_reset_state(an_call *call, an_lease *lease) { return call->service->ops->reset_state(call, lease); }

/* ---- Batches ---- */

static an_code check_batch(an_call *call, const an_lease *lease, const an_items *inputs, size_t each) {
    if (!inputs->count) return an_malformed(call, "inputs", "a batch needs at least one");
    if (!each || inputs->count % each)
        return an_malformed(call, "inputs_per_item", "it is %zu, expected a divisor of the %zu inputs", each,
                            inputs->count);
    if (inputs->count / each > AN_LARGEST_BATCH)
        return an_refuse(call, AN_TOO_LARGE, "the batch has %zu items, and the most is %d", inputs->count / each,
                         AN_LARGEST_BATCH);
    size_t takes = an_lease_info(lease)->input_count;
    if (each != takes)
        return an_malformed(call, "inputs_per_item", "it is %zu, but the function takes %zu", each, takes);
    return ANNEAL_OK;
}

an_code an_evaluate_batch(an_call *call, an_lease *lease, const an_items *inputs, size_t inputs_per_item,
                          an_batch_item_fn *on_item, void *user) {
    AN_TRY(check_batch(call, lease, inputs, inputs_per_item));
    for (size_t first = 0; first < inputs->count; first += inputs_per_item) {
        an_items outputs = {0};
        an_code code = an_evaluate(call, lease, inputs->at + first, inputs_per_item, &outputs);
        an_reason reason = code == ANNEAL_OK ? AN_BY_CODE : an_reason_of(&call->failure);
        bool could_not_begin = reason == AN_BUSY || reason == AN_LATE || reason == AN_ABSENT;
        if (reason == AN_ABANDONED || (first == 0 && could_not_begin)) return code;
        on_item(code == ANNEAL_OK ? &outputs : NULL, user);
        an_items_free(&outputs); /* they still count, since the answer holds them */
        an_call_forget_failure(call);
    }
    return ANNEAL_OK;
}
