#include "engine/scheduler/schedule.h"

#include "base/assert.h"
#include "engine/scheduler/admission.h"

enum {
    SHORT_CHUNK = 64,  /* prompt tokens in a step that others are waiting on for their next token */
    WORTH_WAITING = 64 /* tokens that another prompt is about to put into the cache */
};

static size_t pending(const an_sequence *sequence) { return sequence->tokens.count - sequence->state.length; }
static bool has_left_its_prompt(const an_sequence *sequence) { return sequence->tokens.count > sequence->prompt_count; }

/* One that has lost its state is scheduled as a prompt until it has caught up. */
static bool is_decoding(const an_sequence *sequence) { return has_left_its_prompt(sequence) && pending(sequence) == 1; }

/* Adds the `count` tokens that are already at the end of the step's. The last `rows` of them get logits, and all but
 * the first of those are a draft. */
static an_code add_span(an_batch *batch, an_sequence *sequence, size_t count, size_t rows) {
    AN_ASSERT(batch->token_count + count <= (size_t)batch->device->options.max_tokens);
    AN_ASSERT(batch->entry_count < AN_MAX_ROWS && batch->row_count + rows <= (size_t)batch->device->options.max_rows);
    an_span *span = &batch->spans[batch->entry_count];
    AN_TRY(an_state_span(&batch->cache, &sequence->state, count, rows ? rows - 1 : 0, span, &sequence->error));
    batch->entries[batch->entry_count++] = (an_batch_entry){
        .sequence = sequence, .first_token = batch->token_count, .first_row = batch->row_count, .rows = rows};
    batch->token_count += count;
    for (size_t i = 0; i < rows; i++)
        batch->logits[batch->row_count++] = sequence->task->ask(sequence, (int32_t)(batch->token_count - rows + i), i);
    return ANNEAL_OK;
}

/* ---- Sequences that are decoding ---- */

/* Gives the number of drafted tokens that it added. A draft stays within the memory that the sequence has claimed. */
static size_t add_decoding(an_batch *batch, an_sequence *sequence, size_t cheap, size_t room) {
    size_t capacity = an_state_capacity(&batch->cache, an_sequence_claimed_tokens(sequence));
    room = an_min(room, capacity - sequence->tokens.count);
    if (!an_lookahead_take(&sequence->ahead, cheap, room, &sequence->error)) return 0;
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
    bool served;  /* in this step */
} prompt;

typedef struct {
    prompt items[AN_MAX_ROWS]; /* oldest first */
    size_t count;
} prompt_list;

static size_t tokens_left(const prompt *p) { return p->sequence->tokens.count - p->known; }

/* The last token is always computed, for its logits. */
static size_t most_reusable(const an_sequence *sequence) { return sequence->tokens.count - 1; }

static size_t known_tokens(const an_batch *batch, const an_sequence *sequence) {
    if (an_state_has_begun(&sequence->state)) return sequence->state.length;
    return an_state_reusable(&batch->cache, &sequence->state, sequence->tokens.ids, most_reusable(sequence));
}

/* Whether `p` has not begun, and would only repeat what `leader` has yet to compute. */
static bool follows(const an_batch *batch, const prompt *p, const prompt *leader) {
    const an_sequence *own = p->sequence, *other = leader->sequence;
    if (p == leader || an_state_has_begun(&own->state)) return false;
    size_t common = an_max(p->known + WORTH_WAITING, leader->known + 1);
    if (common > an_min(most_reusable(own), other->tokens.count)) return false;
    return an_state_may_share(&batch->cache, &own->state, &other->state) &&
           memcmp(own->tokens.ids, other->tokens.ids, common * sizeof(int32_t)) == 0;
}

static bool is_due(const an_batch *batch, const prompt_list *prompts, const prompt *p) {
    if (p->served) return false;
    for (const prompt *other = prompts->items; other < prompts->items + prompts->count; other++)
        if (an_state_has_begun(&other->sequence->state) && follows(batch, p, other)) return false;
    return true;
}

/* The one with the fewest tokens left, or the oldest. NULL if none is due. */
static prompt *next_prompt(const an_batch *batch, prompt_list *prompts, bool shortest) {
    prompt *best = NULL;
    for (prompt *p = prompts->items; p < prompts->items + prompts->count; p++) {
        bool is_better = !best || (shortest && tokens_left(p) < tokens_left(best));
        if (is_better && is_due(batch, prompts, p)) best = p;
    }
    return best;
}

static size_t common_prefix(const an_sequence *follower, const an_sequence *leader) {
    size_t most = an_min(most_reusable(follower), leader->tokens.count), length = 0;
    while (length < most && follower->tokens.ids[length] == leader->tokens.ids[length]) length++;
    return length;
}

/* Asks for snapshots where later prompts are likely to part from this one, and where those that wait for it do. */
static void plan_snapshots(an_batch *batch, const prompt_list *prompts, const prompt *leader) {
    an_sequence *sequence = leader->sequence;
    an_state_snapshot(&batch->cache, &sequence->state, sequence->opening_end, AN_SNAPSHOT_OPENING);
    an_state_snapshot(&batch->cache, &sequence->state, sequence->prompt_end, AN_SNAPSHOT_PROMPT);
    for (const prompt *p = prompts->items; p < prompts->items + prompts->count; p++)
        if (follows(batch, p, leader))
            an_state_snapshot(&batch->cache, &sequence->state, common_prefix(p->sequence, sequence),
                              AN_SNAPSHOT_BRANCH);
}

/* Gives the number of tokens that it added. A prompt is forked as late as possible, to gain from the others. */
static size_t add_chunk(an_batch *batch, const prompt_list *prompts, prompt *p, size_t room) {
    an_sequence *sequence = p->sequence;
    an_sequence_state *state = &sequence->state;
    p->served = true;
    if (!an_state_has_begun(state)) {
        an_code code =
            an_state_fork(&batch->cache, state, sequence->tokens.ids, most_reusable(sequence), &sequence->error);
        if (code != ANNEAL_OK) return 0;
        if (!has_left_its_prompt(sequence)) sequence->cached = state->length;
    }
    if (an_state_cache_takes_snapshots(&batch->cache)) plan_snapshots(batch, prompts, p);
    size_t count = an_state_span_length(&batch->cache, state, an_min(pending(sequence), room));
    bool ends_prompt = count == pending(sequence);
    if (ends_prompt && !an_lookahead_take(&sequence->ahead, 0, 0, &sequence->error)) {
        ends_prompt = false;
        count--;
    }
    if (!count) return 0;
    memcpy(batch->tokens + batch->token_count, sequence->tokens.ids + state->length, count * sizeof(int32_t));
    return add_span(batch, sequence, count, ends_prompt ? 1 : 0) == ANNEAL_OK ? count : 0;
}

/* Prompts that can end in this step come first, shortest first, and then the step is kept short for their sake. What is
 * left is shared by the shortest and the oldest, which is always sure of some, so that no prompt waits for ever. */
static void add_prompts(an_batch *batch, prompt_list *prompts, size_t room) {
    size_t assured = an_min(SHORT_CHUNK, room) / 2;
    size_t tokens_before = batch->token_count;
    prompt *oldest = next_prompt(batch, prompts, false);
    if (oldest && tokens_left(oldest) <= assured) room -= add_chunk(batch, prompts, oldest, tokens_left(oldest));
    prompt *shortest = next_prompt(batch, prompts, true);
    while (shortest) {
        size_t kept_for_oldest = shortest == oldest || oldest->served ? 0 : assured;
        if (tokens_left(shortest) + kept_for_oldest > room) break;
        room -= add_chunk(batch, prompts, shortest, tokens_left(shortest));
        shortest = next_prompt(batch, prompts, true);
    }
    if (batch->token_count > tokens_before) room = an_min(room, SHORT_CHUNK);
    if (!shortest) return;
    if (oldest->served) oldest = shortest; /* one that is half done answers nobody, so what is left goes to one */
    if (!is_due(batch, prompts, oldest)) oldest = next_prompt(batch, prompts, false);
    if (shortest != oldest && room > 1 && !follows(batch, oldest, shortest) && !follows(batch, shortest, oldest))
        room -= add_chunk(batch, prompts, shortest, room / 2);
    if (room) (void)add_chunk(batch, prompts, oldest, room);
}

void an_schedule_step(an_batch *batch) {
    an_sequence *running[AN_MAX_ROWS];
    size_t count = an_admission_choose(batch, running);
    size_t decoding = 0;
    prompt_list prompts;
    prompts.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_decoding(running[i]))
            running[decoding++] = running[i];
        else
            prompts.items[prompts.count++] = (prompt){.sequence = running[i], .known = known_tokens(batch, running[i])};
    }
    batch->token_count = 0;
    batch->entry_count = 0;
    batch->row_count = 0;
    add_all_decoding(batch, running, decoding, prompts.count);
    if (!prompts.count) return;
    size_t room = (size_t)batch->device->options.max_tokens - batch->token_count;
    add_prompts(batch, &prompts, batch->entry_count ? an_min(room, SHORT_CHUNK) : room);
}
