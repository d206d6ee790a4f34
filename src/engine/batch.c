#include "engine/batch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_WHILE_DECODING = 64 }; /* prompt tokens in a step that others are waiting on for their next token */

static size_t page_tokens(const an_batch *batch) { return (size_t)batch->device->info.page_tokens; }

static size_t page_limit(const an_device *device, const an_exec_info *info) {
    uint64_t limit = device->options.memory_limit;
    return (limit - an_min(limit, info->bytes)) / an_max(info->page_bytes, 1);
}

static void start_cache(an_batch *batch) {
    const an_device *device = batch->device;
    batch->cache = (an_cache){.device = device,
                              .page_limit = page_limit(device, &device->info),
                              .idle_limit = batch->cache_bytes / an_max(device->info.page_bytes, 1)};
}

an_code an_batch_init(an_batch *batch, an_device *device, uint64_t cache_bytes, an_error *error) {
    const an_exec_info *info = &device->info;
    batch->device = device;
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

an_code an_batch_check_memory(const an_batch *batch, size_t tokens, an_error *error) {
    const an_exec_info *info = &an_device_now(batch->device)->info;
    size_t pages = an_ceil_div(tokens, (size_t)info->page_tokens);
    if (pages <= page_limit(batch->device, info)) return ANNEAL_OK;
    return an_fail(error, ANNEAL_NO_MEMORY,
                   "this request needs %" PRIu64 " bytes (%" PRIu64 " for the model and the rest for %zu tokens), "
                   "and the memory limit is %" PRIu64 " bytes",
                   info->bytes + pages * info->page_bytes, info->bytes, tokens, batch->device->options.memory_limit);
}

void an_batch_add(an_batch *batch, an_sequence *sequences) {
    an_sequence **end = &batch->sequences;
    while (*end) end = &(*end)->next;
    *end = sequences;
}

/* ---- Who runs ---- */

static bool is_cancelled(const an_batch *batch, const an_sequence *sequence) {
    return atomic_load(&batch->stopping) || an_sequence_is_cancelled(sequence);
}

static bool is_live(const an_sequence *sequence) { return !sequence->ended && sequence->error.code == ANNEAL_OK; }
static size_t pending(const an_sequence *sequence) { return sequence->tokens.count - sequence->path.length; }
static bool is_decoding(const an_sequence *sequence) { return sequence->made > 0 && pending(sequence) == 1; }

/* The positions that memory is set aside for. Only a request with no budget outgrows its first claim. */
static size_t claim(const an_sequence *sequence) {
    return an_max(sequence->prompt_count + sequence->room, sequence->tokens.count);
}

/* Lists the oldest sequences whose claims fit together. A later one that was running gives up its pages; it loses only
 * time, since computing them again gives the same bits. */
static size_t admit(an_batch *batch, an_sequence **running) {
    size_t count = 0, pages = 0;
    bool full = false;
    for (an_sequence *sequence = batch->sequences; sequence; sequence = sequence->next) {
        bool possible = an_batch_check_memory(batch, claim(sequence), &sequence->error) == ANNEAL_OK;
        if (possible) pages += an_ceil_div(claim(sequence), page_tokens(batch));
        full = full || pages > batch->cache.page_limit || count == (size_t)batch->device->options.max_rows;
        if (possible && !full)
            running[count++] = sequence;
        else if (sequence->path.tip)
            an_cache_release(&batch->cache, &sequence->path, sequence->tokens.ids);
    }
    return count;
}

/* ---- Making a step ---- */

/* Adds the `count` tokens that are already at the end of the step's; the last `rows` of them get logits. */
static an_code add_span(an_batch *batch, an_sequence *sequence, size_t count, size_t rows) {
    an_path *path = &sequence->path;
    AN_TRY(an_cache_extend(&batch->cache, path, path->length + count, &sequence->error));
    batch->spans[batch->entry_count] = (an_span){path->pages, (int32_t)path->length, (int32_t)count};
    batch->entries[batch->entry_count++] = (an_entry){sequence, batch->token_count, batch->row_count, rows};
    batch->token_count += count;
    for (size_t i = 0; i < rows; i++)
        batch->logits[batch->row_count++] = an_sequence_ask(sequence, (int32_t)(batch->token_count - rows + i), i);
    return ANNEAL_OK;
}

static an_code add_decoding(an_batch *batch, an_sequence *sequence, size_t cheap, size_t room) {
    int32_t *tokens = batch->tokens + batch->token_count;
    tokens[0] = sequence->tokens.ids[sequence->tokens.count - 1];
    room = an_min(room, an_round_up(claim(sequence), page_tokens(batch)) - sequence->tokens.count);
    size_t drafted = 0;
    AN_TRY(an_sequence_draft(sequence, cheap, room, tokens + 1, &drafted));
    return add_span(batch, sequence, 1 + drafted, 1 + drafted);
}

static an_code add_chunk(an_batch *batch, an_sequence *sequence, size_t room) {
    an_path *path = &sequence->path;
    if (!path->tip) { /* as late as possible, to gain from those ahead; the last token is needed for its logits */
        AN_TRY(
            an_cache_attach(&batch->cache, path, sequence->tokens.ids, sequence->tokens.count - 1, &sequence->error));
        if (!sequence->made) sequence->cached = path->length;
    }
    size_t count = an_min(pending(sequence), room);
    memcpy(batch->tokens + batch->token_count, sequence->tokens.ids + path->length, count * sizeof(int32_t));
    bool last = count == pending(sequence);
    if (last) AN_TRY(an_sequence_draft(sequence, 0, 0, NULL, &(size_t){0}));
    return add_span(batch, sequence, count, last);
}

static void plan(an_batch *batch) {
    an_sequence *running[AN_MAX_ROWS], *prompts[AN_MAX_ROWS];
    size_t count = admit(batch, running), decoding = 0, prompt_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_decoding(running[i]))
            running[decoding++] = running[i];
        else
            prompts[prompt_count++] = running[i];
    }
    /* Every sequence is sure of one row. Drafts share the rest, and the tokens that cost little. */
    size_t spare_rows = (size_t)batch->device->options.max_rows - count;
    size_t cheap = prompt_count ? 0 : an_max((size_t)batch->device->info.free_tokens, count) - count;
    batch->token_count = batch->entry_count = batch->row_count = 0;
    for (size_t i = 0; i < decoding; i++) {
        size_t left = decoding - i;
        if (add_decoding(batch, running[i], an_ceil_div(cheap, left), an_ceil_div(spare_rows, left)) != ANNEAL_OK)
            continue;
        size_t drafted = batch->entries[batch->entry_count - 1].rows - 1;
        spare_rows -= drafted;
        cheap -= an_min(cheap, drafted);
    }
    size_t most = (size_t)batch->device->options.max_tokens;
    if (decoding) most = an_min(most, batch->token_count + CHUNK_WHILE_DECODING);
    for (size_t i = 0; i < prompt_count && batch->token_count < most; i++)
        (void)add_chunk(batch, prompts[i], most - batch->token_count);
}

/* ---- Running it ---- */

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

void an_batch_step(an_batch *batch) {
    const an_device *device = batch->device;
    for (an_sequence *sequence = batch->sequences; sequence && !device->exec; sequence = sequence->next)
        (void)an_choices_fail(&device->choices, &sequence->error);
    if (!device->exec) return;
    plan(batch);
    if (!batch->entry_count) return;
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
    if (code == ANNEAL_OK || code == ANNEAL_CANCELLED) return;
    if (code != ANNEAL_INVALID && an_device_has_fallback(device))
        fall_back(batch, &error);
    else
        fail_step(batch, &error);
}

void an_batch_sweep(an_batch *batch, an_sequence **done) {
    for (an_sequence **link = &batch->sequences; *link;) {
        an_sequence *sequence = *link;
        if (is_live(sequence) && is_cancelled(batch, sequence))
            (void)an_sequence_end(sequence, ANNEAL_FINISH_CANCELLED);
        if (is_live(sequence)) {
            link = &sequence->next;
            continue;
        }
        an_cache_release(&batch->cache, &sequence->path, sequence->tokens.ids);
        sequence->backend = batch->device->choices.chosen;
        *link = sequence->next;
        sequence->next = *done;
        *done = sequence;
    }
}
