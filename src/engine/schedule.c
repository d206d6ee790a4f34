#include "engine/schedule.h"

enum {
    SHORT_CHUNK = 64,  /* prompt tokens in a step that others are waiting on for their next token */
    WORTH_WAITING = 64 /* tokens that another prompt is about to put into the cache */
};

static size_t page_tokens(const an_batch *batch) { return (size_t)batch->device->info.state.page_tokens; }
static size_t pending(const an_sequence *sequence) { return sequence->tokens.count - sequence->path.length; }
static bool is_decoding(const an_sequence *sequence) { return sequence->made > 0 && pending(sequence) == 1; }

/* ---- Who runs ---- */

/* The positions that memory is set aside for. Only a request with no budget outgrows its first claim. */
static size_t claimed(const an_sequence *sequence) {
    return an_max(sequence->prompt_count + sequence->room, sequence->tokens.count);
}

static void renew_claims(an_batch *batch, size_t rows) {
    size_t count = 0;
    for (an_sequence *sequence = batch->sequences; sequence; sequence = sequence->next) {
        bool possible = an_batch_check_memory(batch, claimed(sequence), &sequence->error) == ANNEAL_OK;
        bool has_row = possible && count++ < rows;
        an_budget_claim(batch->tenant, &sequence->claim, has_row ? an_batch_bytes_for(batch, claimed(sequence)) : 0);
    }
}

/* Lists the oldest sequences, up to `rows`, whose claims are granted; none while other models have yet to make room.
 * One that was running and is not granted gives up its pages. It loses only time, since computing them again gives the
 * same bits. */
static size_t admit(an_batch *batch, size_t rows, an_sequence **running) {
    renew_claims(batch, rows);
    uint64_t share = an_budget_share(batch->tenant), granted = 0;
    size_t count = 0;
    for (an_sequence *sequence = batch->sequences; sequence; sequence = sequence->next) {
        if (sequence->claim.verdict == AN_CLAIM_REFUSED)
            an_error_set(&sequence->error, ANNEAL_NO_MEMORY,
                         "this reply and an older one on another model have together outgrown the memory limit");
        if (sequence->claim.verdict == AN_CLAIM_GRANTED) {
            running[count++] = sequence;
            granted += sequence->claim.bytes;
        } else if (sequence->path.tip) {
            an_cache_release(&batch->cache, &sequence->path, sequence->tokens.ids);
        }
    }
    an_cache_limit(&batch->cache, share / an_batch_bytes_for(batch, 1));
    return granted <= share ? count : 0;
}

void an_schedule_give_way(an_batch *batch, bool stalled) {
    an_sequence *running[AN_MAX_ROWS];
    (void)admit(batch, stalled ? 0 : (size_t)batch->device->options.max_rows, running);
}

/* ---- Sequences that are decoding ---- */

/* Adds the `count` tokens that are already at the end of the step's; the last `rows` of them get logits. */
static an_code add_span(an_batch *batch, an_sequence *sequence, size_t count, size_t rows) {
    an_path *path = &sequence->path;
    AN_TRY(an_cache_extend(&batch->cache, path, path->length + count, &sequence->error));
    batch->spans[batch->entry_count] =
        (an_span){.pages = path->pages, .position = (int32_t)path->length, .count = (int32_t)count};
    batch->entries[batch->entry_count++] = (an_entry){sequence, batch->token_count, batch->row_count, rows};
    batch->token_count += count;
    for (size_t i = 0; i < rows; i++)
        batch->logits[batch->row_count++] = an_sequence_ask(sequence, (int32_t)(batch->token_count - rows + i), i);
    return ANNEAL_OK;
}

/* Gives the number of drafted tokens that it added. */
static size_t add_decoding(an_batch *batch, an_sequence *sequence, size_t cheap, size_t room) {
    room = an_min(room, an_round_up(claimed(sequence), page_tokens(batch)) - sequence->tokens.count);
    if (!an_lookahead_take(sequence, cheap, room)) return 0;
    size_t drafted = sequence->ahead.count;
    int32_t *tokens = batch->tokens + batch->token_count;
    tokens[0] = sequence->tokens.ids[sequence->tokens.count - 1];
    memcpy(tokens + 1, sequence->ahead.draft, drafted * sizeof *tokens);
    return add_span(batch, sequence, 1 + drafted, 1 + drafted) == ANNEAL_OK ? drafted : 0;
}

/* Every sequence is sure of one row. Drafts share the rest, and the tokens that cost little. */
static void add_all_decoding(an_batch *batch, an_sequence **decoding, size_t count, size_t prompt_count) {
    size_t spare_rows = (size_t)batch->device->options.max_rows - count - prompt_count;
    size_t cheap = prompt_count ? 0 : an_max((size_t)batch->device->info.free_tokens, count) - count;
    for (size_t i = 0; i < count; i++) {
        size_t left = count - i;
        size_t drafted = add_decoding(batch, decoding[i], an_ceil_div(cheap, left), an_ceil_div(spare_rows, left));
        spare_rows -= drafted;
        cheap -= an_min(cheap, drafted);
    }
}

/* ---- Prompts ---- */

typedef struct {
    an_sequence *sequence;
    size_t known; /* the tokens that it has computed, or that the cache would give it now */
    bool served;
} prompt;

typedef struct {
    prompt items[AN_MAX_ROWS]; /* oldest first */
    size_t count;
} prompt_list;

static size_t tokens_left(const prompt *p) { return p->sequence->tokens.count - p->known; }

/* The last token is needed for its logits. */
static size_t known_tokens(const an_batch *batch, const an_sequence *sequence) {
    if (sequence->path.tip) return sequence->path.length;
    return an_cache_peek(&batch->cache, &sequence->path, sequence->tokens.ids, sequence->tokens.count - 1);
}

/* Whether `p` has not begun, and would only repeat what `leader` is about to compute. */
static bool follows(const an_batch *batch, const prompt *p, const prompt *leader) {
    const an_sequence *own = p->sequence, *other = leader->sequence;
    size_t end = p->known + WORTH_WAITING;
    return batch->cache.idle_limit && !own->path.tip && p != leader && leader->known < end &&
           end < an_min(own->tokens.count, other->tokens.count + 1) && strcmp(own->path.salt, other->path.salt) == 0 &&
           memcmp(own->tokens.ids, other->tokens.ids, end * sizeof(int32_t)) == 0;
}

static bool is_due(const an_batch *batch, const prompt_list *prompts, const prompt *p) {
    for (const prompt *other = prompts->items; other < prompts->items + prompts->count && !p->served; other++)
        if (other->sequence->path.tip && follows(batch, p, other)) return false;
    return !p->served;
}

/* The one with the fewest tokens left, or the oldest. NULL if none is due. */
static prompt *next_prompt(const an_batch *batch, prompt_list *prompts, bool shortest) {
    prompt *best = NULL;
    for (prompt *p = prompts->items; p < prompts->items + prompts->count; p++)
        if ((!best || (shortest && tokens_left(p) < tokens_left(best))) && is_due(batch, prompts, p)) best = p;
    return best;
}

/* Gives the number of tokens that it added. */
static size_t add_chunk(an_batch *batch, prompt *p, size_t room) {
    an_sequence *sequence = p->sequence;
    an_path *path = &sequence->path;
    p->served = true;
    if (!path->tip) { /* as late as possible, to gain from the others */
        if (an_cache_attach(&batch->cache, path, sequence->tokens.ids, sequence->tokens.count - 1, &sequence->error))
            return 0;
        if (!sequence->made) sequence->cached = path->length;
    }
    size_t count = an_min(pending(sequence), room);
    bool last = count == pending(sequence);
    if (last && !an_lookahead_take(sequence, 0, 0)) {
        last = false;
        count--;
    }
    memcpy(batch->tokens + batch->token_count, sequence->tokens.ids + path->length, count * sizeof(int32_t));
    return count && add_span(batch, sequence, count, last) == ANNEAL_OK ? count : 0;
}

/* Prompts that can end in this step come first, shortest first, and then the step is kept short for their sake. What is
 * left is shared by the shortest and the oldest, which is always sure of some, so that no prompt waits for ever. */
static void add_prompts(an_batch *batch, prompt_list *prompts, size_t room) {
    size_t assured = an_min(SHORT_CHUNK, room) / 2, before = batch->token_count;
    prompt *shortest, *oldest = next_prompt(batch, prompts, false);
    while ((shortest = next_prompt(batch, prompts, true))) {
        bool is_oldest_seen_to = shortest == oldest || oldest->served;
        if (tokens_left(shortest) + (is_oldest_seen_to ? 0 : assured) > room) break;
        room -= add_chunk(batch, shortest, tokens_left(shortest));
    }
    if (batch->token_count > before) room = an_min(room, SHORT_CHUNK);
    oldest = next_prompt(batch, prompts, false);
    if (!shortest || !oldest) return;
    if (shortest != oldest && room > 1 && !follows(batch, oldest, shortest) && !follows(batch, shortest, oldest))
        room -= add_chunk(batch, shortest, room / 2);
    if (room) (void)add_chunk(batch, oldest, room);
}

void an_schedule_step(an_batch *batch) {
    an_sequence *running[AN_MAX_ROWS];
    prompt_list prompts;
    prompts.count = 0;
    size_t count = admit(batch, (size_t)batch->device->options.max_rows, running), decoding = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_decoding(running[i]))
            running[decoding++] = running[i];
        else
            prompts.items[prompts.count++] = (prompt){running[i], known_tokens(batch, running[i]), false};
    }
    batch->token_count = batch->entry_count = batch->row_count = 0;
    add_all_decoding(batch, running, decoding, prompts.count);
    size_t room = (size_t)batch->device->options.max_tokens - batch->token_count;
    add_prompts(batch, &prompts, batch->entry_count ? an_min(room, SHORT_CHUNK) : room);
}
