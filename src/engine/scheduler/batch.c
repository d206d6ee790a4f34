#include "engine/scheduler/batch.h"

#include <stdlib.h>

#include "base/assert.h"
#include "engine/scheduler/schedule.h"

/* For the backend that has just been loaded. */
static void start_cache(an_batch *batch) {
    const an_device *device = batch->device;
    an_state_cache_init(&batch->cache, device->backend, device->exec, &device->info.state, batch->cache_bytes);
}

an_code an_batch_init(an_batch *batch, an_device *device, an_budget_tenant *tenant, uint64_t cache_bytes,
                      an_error *error) {
    AN_ASSERT(device->options.max_rows <= AN_MAX_ROWS && device->options.max_rows <= device->options.max_tokens);
    batch->device = device;
    batch->tenant = tenant;
    batch->cache_bytes = cache_bytes;
    start_cache(batch);
    batch->tokens = malloc((size_t)device->options.max_tokens * sizeof *batch->tokens);
    batch->scratch_bytes = (size_t)device->info.vocabulary * AN_TASK_SCRATCH_BYTES;
    batch->scratch = an_pages_alloc(batch->scratch_bytes, false);
    return batch->tokens && batch->scratch ? ANNEAL_OK : an_no_memory(error);
}

void an_batch_free(an_batch *batch) {
    AN_ASSERT(!batch->sequences);
    an_state_cache_clear(&batch->cache);
    free(batch->tokens);
    if (batch->scratch) an_pages_free(batch->scratch, batch->scratch_bytes);
    batch->tokens = NULL;
    batch->scratch = NULL;
}

uint64_t an_batch_report(an_batch *batch) {
    uint64_t model_bytes = batch->device->exec ? batch->device->info.bytes : 0;
    uint64_t state_bytes = an_state_cache_bytes(&batch->cache);
    an_budget_report(batch->tenant, model_bytes, state_bytes);
    return model_bytes + state_bytes;
}

void an_batch_add(an_batch *batch, an_sequence *sequences) {
    an_sequence **end = &batch->sequences;
    while (*end) end = &(*end)->next;
    *end = sequences;
}

static bool is_cancelled(const an_batch *batch, const an_sequence *sequence) {
    return atomic_load(&batch->stopping) || an_sequence_is_cancelled(sequence);
}

/* ---- When the backend fails ---- */

static bool is_still_running(double fraction, void *user) {
    (void)fraction;
    return !atomic_load(&((const an_batch *)user)->stopping);
}

/* Every sequence keeps its tokens and gives up its state, so the next backend carries on from where the text stands. */
static void fall_back(an_batch *batch, const an_error *reason) {
    for (an_sequence *sequence = batch->sequences; sequence; sequence = sequence->next)
        an_state_release(&batch->cache, &sequence->state, sequence->tokens.ids);
    an_state_cache_clear(&batch->cache);
    if (an_device_fall_back(batch->device, reason, is_still_running, batch, NULL) == ANNEAL_OK) start_cache(batch);
}

/* The last backend stays loaded, since its failure may pass. The cache goes, because a page of it may be the cause. */
static void fail_step(an_batch *batch, an_error *error) {
    an_choices *choices = &batch->device->choices;
    if (choices->count > 1) {
        choices->items[choices->chosen].failure = *error;
        (void)an_choices_fail(choices, error);
    }
    for (size_t i = 0; i < batch->entry_count; i++) batch->entries[i].sequence->error = *error;
    an_state_cache_clear(&batch->cache);
}

/* For when no backend is left. */
static void fail_all(an_batch *batch) {
    for (an_sequence *sequence = batch->sequences; sequence; sequence = sequence->next)
        (void)an_choices_fail(&batch->device->choices, &sequence->error);
}

/* ---- Steps ---- */

/* A step is given up only if nobody wants it. */
static bool is_unwanted(void *user) {
    const an_batch *batch = user;
    for (size_t i = 0; i < batch->entry_count; i++)
        if (!is_cancelled(batch, batch->entries[i].sequence)) return false;
    return true;
}

/* Gives a sequence's task its logits, if it has any. */
static an_code advance(an_batch *batch, size_t index, size_t *accepted) {
    const an_batch_entry *entry = &batch->entries[index];
    const an_span *span = &batch->spans[index];
    if (!entry->rows) return ANNEAL_OK;
    an_task_input input = {.logits = batch->logits + entry->first_row,
                           .draft = batch->tokens + entry->first_token + (span->count - span->tentative),
                           .draft_count = (size_t)span->tentative,
                           .scratch = batch->scratch};
    return entry->sequence->task->advance(entry->sequence, &input, accepted);
}

/* Commits or undoes one span of a step that ended with `code`. */
static void settle(an_batch *batch, size_t index, an_code code) {
    an_sequence *sequence = batch->entries[index].sequence;
    size_t accepted = 0;
    if (code == ANNEAL_OK) code = advance(batch, index, &accepted);
    if (code == ANNEAL_OK)
        an_state_commit(&batch->cache, &sequence->state, sequence->tokens.ids, &batch->spans[index], index, accepted);
    else
        an_state_restore(&batch->cache, &sequence->state, sequence->tokens.ids);
}

/* So far; only the Neural Engine has any. */
static uint64_t device_calls(const an_device *device) {
    return device->info.programs ? device->backend->describe(device->exec).calls : 0;
}

bool an_batch_step(an_batch *batch) {
    const an_device *device = batch->device;
    if (!device->exec) {
        fail_all(batch);
        return false;
    }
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
    uint64_t calls_before = device_calls(device);
    an_code code = device->backend->step(device->exec, &step, &error);
    uint64_t calls = device_calls(device) - calls_before;
    for (size_t i = 0; i < batch->entry_count; i++) {
        batch->entries[i].sequence->device_calls += calls;
        settle(batch, i, code);
    }
    if (code == ANNEAL_OK || code == ANNEAL_CANCELLED) return true;
    if (code != ANNEAL_INVALID && an_device_has_fallback(device))
        fall_back(batch, &error);
    else
        fail_step(batch, &error);
    return true;
}

/* ---- Leaving ---- */

static bool is_live(const an_sequence *sequence) { return !sequence->ended && sequence->error.code == ANNEAL_OK; }

/* False if the sequence must stay: it is still wanted, or a reader is working on its lookahead. */
static bool let_go(an_batch *batch, an_sequence *sequence) {
    if (is_live(sequence) && !is_cancelled(batch, sequence)) return false;
    if (!an_lookahead_recall(&sequence->ahead)) return false;
    if (is_live(sequence)) sequence->task->cancel(sequence);
    an_budget_claim(batch->tenant, &sequence->claim, 0);
    an_state_release(&batch->cache, &sequence->state, sequence->tokens.ids);
    sequence->backend = batch->device->choices.chosen;
    return true;
}

void an_batch_sweep(an_batch *batch, an_sequence **done) {
    an_sequence **link = &batch->sequences;
    while (*link) {
        an_sequence *sequence = *link;
        if (let_go(batch, sequence)) {
            *link = sequence->next;
            sequence->next = *done;
            *done = sequence;
        } else {
            link = &sequence->next;
        }
    }
}
