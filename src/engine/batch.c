#include "engine/batch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/schedule.h"

static void start_cache(an_batch *batch) {
    const an_device *device = batch->device;
    batch->cache = (an_cache){
        .device = device, .idle_limit = batch->cache_bytes / an_max(device->info.state.page_bytes[AN_STATE_PAGED], 1)};
}

an_code an_batch_init(an_batch *batch, an_device *device, an_tenant *tenant, uint64_t cache_bytes, an_error *error) {
    const an_exec_info *info = &device->info;
    batch->device = device;
    batch->tenant = tenant;
    batch->cache_bytes = cache_bytes;
    start_cache(batch);
    batch->tokens = malloc((size_t)device->options.max_tokens * sizeof *batch->tokens);
    batch->scratch = an_pages_alloc((size_t)info->vocabulary * sizeof *batch->scratch, false);
    return batch->tokens && batch->scratch ? ANNEAL_OK : an_no_memory(error);
}

void an_batch_free(an_batch *batch) {
    an_cache_clear(&batch->cache);
    free(batch->tokens);
    if (batch->scratch) an_pages_free(batch->scratch, (size_t)batch->device->info.vocabulary * sizeof *batch->scratch);
    batch->tokens = NULL;
    batch->scratch = NULL;
}

uint64_t an_batch_bytes_for(const an_batch *batch, size_t tokens) {
    const an_exec_info *info = &an_device_now(batch->device)->info;
    return an_ceil_div(tokens, (size_t)info->state.page_tokens) * an_max(info->state.page_bytes[AN_STATE_PAGED], 1);
}

an_code an_batch_check_memory(const an_batch *batch, size_t tokens, an_error *error) {
    uint64_t model = an_device_now(batch->device)->info.bytes + batch->tenant->text_bytes;
    uint64_t needed = model + an_batch_bytes_for(batch, tokens);
    if (needed <= batch->device->options.memory_limit) return ANNEAL_OK;
    return an_fail(error, ANNEAL_NO_MEMORY,
                   "this request needs %" PRIu64 " bytes (%" PRIu64 " for the model and the rest for %zu tokens), "
                   "and the memory limit is %" PRIu64 " bytes",
                   needed, model, tokens, batch->device->options.memory_limit);
}

size_t an_batch_report(an_batch *batch) {
    const an_device *device = batch->device;
    size_t pages = batch->cache.count + batch->cache.spare_count;
    an_budget_report(batch->tenant, device->exec ? device->info.bytes : 0, pages * an_batch_bytes_for(batch, 1));
    return pages;
}

void an_batch_add(an_batch *batch, an_sequence *sequences) {
    an_sequence **end = &batch->sequences;
    while (*end) end = &(*end)->next;
    *end = sequences;
}

static bool is_cancelled(const an_batch *batch, const an_sequence *sequence) {
    return atomic_load(&batch->stopping) || an_sequence_is_cancelled(sequence);
}

static bool is_live(const an_sequence *sequence) { return !sequence->ended && sequence->error.code == ANNEAL_OK; }

/* A step is given up only if nobody wants it. */
static bool is_unwanted(void *user) {
    const an_batch *batch = user;
    for (size_t i = 0; i < batch->entry_count; i++)
        if (!is_cancelled(batch, batch->entries[i].sequence)) return false;
    return true;
}

static void settle(an_batch *batch, const an_entry *entry, const an_span *span) {
    an_sequence *sequence = entry->sequence;
    size_t drafted = entry->rows ? entry->rows - 1 : 0, accepted_before = sequence->accepted;
    const int32_t *draft = batch->tokens + entry->first_token + (size_t)span->count - drafted;
    if (entry->rows &&
        an_sequence_advance(sequence, batch->logits + entry->first_row, draft, drafted, batch->scratch) != ANNEAL_OK)
        return;
    size_t rejected = drafted - (sequence->accepted - accepted_before);
    an_cache_record(&batch->cache, &sequence->path, sequence->tokens.ids,
                    sequence->path.length + (size_t)span->count - rejected);
}

static bool is_going_on(double fraction, void *user) {
    (void)fraction;
    return !atomic_load(&((const an_batch *)user)->stopping);
}

/* Every sequence keeps its tokens and gives up its pages, so the next backend carries on from where the text stands. */
static void fall_back(an_batch *batch, const an_error *reason) {
    for (an_sequence *sequence = batch->sequences; sequence; sequence = sequence->next)
        an_cache_release(&batch->cache, &sequence->path, sequence->tokens.ids);
    an_cache_clear(&batch->cache);
    if (an_device_fall_back(batch->device, reason, is_going_on, batch, NULL) == ANNEAL_OK) start_cache(batch);
}

/* The last backend stays loaded, since its failure may pass. */
static void fail_step(an_batch *batch, an_error *error) {
    an_choices *choices = &batch->device->choices;
    if (choices->count > 1) {
        choices->items[choices->chosen].failure = *error;
        (void)an_choices_fail(choices, error);
    }
    for (size_t i = 0; i < batch->entry_count; i++) batch->entries[i].sequence->error = *error;
}

bool an_batch_step(an_batch *batch) {
    const an_device *device = batch->device;
    for (an_sequence *sequence = batch->sequences; sequence && !device->exec; sequence = sequence->next)
        (void)an_choices_fail(&device->choices, &sequence->error);
    if (!device->exec) return false;
    an_schedule_step(batch);
    if (!batch->entry_count) return false;
    an_step step = {.tokens = batch->tokens,
                    .spans = batch->spans,
                    .span_count = batch->entry_count,
                    .logits = batch->logits,
                    .logits_count = batch->row_count,
                    .interrupted = is_unwanted,
                    .user = batch};
    an_error error = {0};
    uint64_t calls = device->info.programs ? device->backend->describe(device->exec).calls : 0;
    an_code code = device->backend->step(device->exec, &step, &error);
    if (device->info.programs) calls = device->backend->describe(device->exec).calls - calls;
    for (size_t i = 0; i < batch->entry_count; i++) {
        batch->entries[i].sequence->device_calls += calls;
        if (code == ANNEAL_OK) settle(batch, &batch->entries[i], &batch->spans[i]);
    }
    if (code == ANNEAL_OK || code == ANNEAL_CANCELLED) return true;
    if (code != ANNEAL_INVALID && an_device_has_fallback(device))
        fall_back(batch, &error);
    else
        fail_step(batch, &error);
    return true;
}

void an_batch_sweep(an_batch *batch, an_sequence **done) {
    for (an_sequence **link = &batch->sequences; *link;) {
        an_sequence *sequence = *link;
        bool goes = !is_live(sequence) || is_cancelled(batch, sequence);
        if (!goes || !an_lookahead_recall(&sequence->ahead)) {
            link = &sequence->next;
            continue;
        }
        if (is_live(sequence)) (void)an_sequence_end(sequence, ANNEAL_FINISH_CANCELLED);
        an_budget_claim(batch->tenant, &sequence->claim, 0);
        an_cache_release(&batch->cache, &sequence->path, sequence->tokens.ids);
        sequence->backend = batch->device->choices.chosen;
        *link = sequence->next;
        sequence->next = *done;
        *done = sequence;
    }
}
