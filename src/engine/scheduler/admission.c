#include "engine/scheduler/admission.h"

#include <inttypes.h>

an_code an_admission_measure(const an_batch *batch, const an_sequence *sequence, uint64_t *bytes, an_error *error) {
    const an_compile_options *options = &batch->device->options;
    const an_exec_info *info = &an_device_now(batch->device)->info;
    size_t tokens = an_sequence_claimed_tokens(sequence);
    *bytes = an_state_bytes_for(&info->state, (size_t)options->max_tokens, tokens);
    uint64_t model = info->bytes + batch->tenant->text_bytes;
    if (model + *bytes <= options->memory_limit) return ANNEAL_OK;
    return an_fail(error, ANNEAL_NO_MEMORY,
                   "this request needs %" PRIu64 " bytes (%" PRIu64 " for the model and the rest for %zu tokens), "
                   "and the memory limit is %" PRIu64 " bytes",
                   model + *bytes, model, tokens, options->memory_limit);
}

/* Only the oldest `rows` sequences claim anything. It counts those that do. */
static size_t renew_claims(an_batch *batch, size_t rows) {
    size_t count = 0;
    for (an_sequence *sequence = batch->sequences; sequence; sequence = sequence->next) {
        uint64_t bytes = 0;
        bool fits = an_admission_measure(batch, sequence, &bytes, &sequence->error) == ANNEAL_OK;
        bool claims = fits && count < rows;
        if (claims) count++;
        an_budget_claim(batch->tenant, &sequence->claim, claims ? bytes : 0);
    }
    return count;
}

/* A sequence that was running and is not granted gives up its state. It loses only time, since computing that again
 * gives the same bits. */
static size_t admit(an_batch *batch, size_t rows, an_sequence **running) {
    size_t claims = renew_claims(batch, rows);
    uint64_t share = an_budget_share(batch->tenant, claims * an_state_cache_headroom(&batch->cache));
    uint64_t granted = 0;
    size_t count = 0;
    for (an_sequence *sequence = batch->sequences; sequence; sequence = sequence->next) {
        if (sequence->claim.verdict == AN_CLAIM_REFUSED)
            an_error_set(&sequence->error, ANNEAL_NO_MEMORY,
                         "this reply and an older one on another model have together outgrown the memory limit");
        if (sequence->claim.verdict == AN_CLAIM_GRANTED) {
            running[count++] = sequence;
            granted += sequence->claim.bytes;
        } else if (an_state_has_begun(&sequence->state)) {
            an_state_release(&batch->cache, &sequence->state, sequence->tokens.ids);
        }
    }
    an_state_cache_limit(&batch->cache, share);
    return granted <= share ? count : 0;
}

size_t an_admission_choose(an_batch *batch, an_sequence *running[AN_MAX_ROWS]) {
    return admit(batch, (size_t)batch->device->options.max_rows, running);
}

void an_admission_give_way(an_batch *batch, bool stalled) {
    an_sequence *running[AN_MAX_ROWS];
    (void)admit(batch, stalled ? 0 : (size_t)batch->device->options.max_rows, running);
}
