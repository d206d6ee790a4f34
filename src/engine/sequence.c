#include "engine/sequence.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

static an_code append(an_sequence *sequence, const int32_t *ids, size_t count, an_token_place place, an_error *error) {
    an_tokens *tokens = &sequence->tokens;
    if (!an_reserve(&tokens->ids, &tokens->capacity, tokens->count + count, sizeof *ids)) return an_no_memory(error);
    memcpy(tokens->ids + tokens->count, ids, count * sizeof *ids);
    tokens->count += count;
    for (size_t i = 0; i < count && !sequence->no_draft; i++) {
        size_t length = 0;
        const char *text = an_tokenizer_bytes(sequence->folder->tokenizer, ids[i], &length);
        AN_TRY(an_drafter_add(&sequence->drafter, ids[i], text, length, place == AN_IN_ANSWER, error));
    }
    return an_sampler_note(&sequence->sampler, ids, count, place, error);
}

static an_code start_constraint(an_sequence *sequence, const an_job *job, an_error *error) {
    const an_folder *folder = job->folder;
    an_constraint_options options = {folder->tokenizer, job->tree, folder->end_tokens, folder->end_token_count,
                                     job->most_thinking};
    return job->grammar ? an_constraint_new(job->grammar, &options, &sequence->constraint, error) : ANNEAL_OK;
}

an_code an_sequence_new(const an_job *job, an_sequence **out, an_error *error) {
    *out = NULL;
    an_sequence *sequence = malloc(sizeof *sequence);
    if (!sequence) return an_no_memory(error);
    *sequence = (an_sequence){.folder = job->folder,
                              .prompt_count = job->prompt_count,
                              .budget = job->budget,
                              .room = job->room,
                              .ignore_eos = job->ignore_eos,
                              .no_draft = job->no_draft,
                              .watch = job->watch,
                              .opened_at = an_now()};
    (void)snprintf(sequence->path.salt, sizeof sequence->path.salt, "%s", job->salt);
    int32_t vocabulary = an_tokenizer_size(job->folder->tokenizer);
    an_code code = an_sampler_init(&sequence->sampler, &job->sampling, vocabulary, job->biases, job->bias_count, error);
    if (code == ANNEAL_OK) code = an_reply_new(&job->reply, &sequence->reply, error);
    if (code == ANNEAL_OK) code = start_constraint(sequence, job, error);
    if (code == ANNEAL_OK) code = append(sequence, job->prompt, job->prompt_count, AN_IN_PROMPT, error);
    if (code == ANNEAL_OK)
        *out = sequence;
    else
        an_sequence_free(sequence);
    return code;
}

void an_sequence_free(an_sequence *sequence) {
    if (!sequence) return;
    free(sequence->tokens.ids);
    an_sampler_free(&sequence->sampler);
    an_drafter_free(&sequence->drafter);
    an_constraint_free(sequence->constraint);
    an_reply_free(sequence->reply);
    an_arena_free(&sequence->arena);
    free(sequence);
}

bool an_sequence_is_cancelled(const an_sequence *sequence) {
    return atomic_load(&sequence->cancelled) || an_cancel_fired(sequence->watch);
}

size_t an_sequence_bytes(const an_sequence *sequence) {
    enum { TOKEN_BYTES = 24, ADJUSTMENT_BYTES = 32 }; /* with the drafter's copy, and the sampler's index */
    return sizeof *sequence + sequence->tokens.count * TOKEN_BYTES + sequence->sampler.count * ADJUSTMENT_BYTES;
}

bool an_sequence_ends_at(const an_sequence *sequence, int32_t token) {
    for (size_t i = 0; !sequence->ignore_eos && i < sequence->folder->end_token_count; i++)
        if (sequence->folder->end_tokens[i] == token) return true;
    return false;
}

static const uint32_t *allowed_after(const an_sequence *sequence, size_t drafted) {
    return sequence->constraint ? an_constraint_allowed(sequence->constraint, drafted) : NULL;
}

an_logits an_sequence_ask(const an_sequence *sequence, int32_t row, size_t drafted) {
    return an_sampler_ask(&sequence->sampler, row, allowed_after(sequence, drafted));
}

/* Gives the piece what the reply's calls have gained. */
static bool add_calls(an_sequence *sequence, const an_reply_view *view, anneal_piece *piece) {
    size_t first = sequence->calls_ended;
    if (first == view->call_count) return true;
    anneal_tool_call *parts = an_arena_alloc(&sequence->arena, (view->call_count - first) * sizeof *parts);
    piece->tool_calls = parts;
    for (size_t i = first; parts && i < view->call_count; i++) {
        const an_tool_call *call = &view->calls[i];
        size_t given = sequence->arguments_given, length = call->arguments.length - given;
        bool is_new = i == sequence->calls_named;
        if (!is_new && !length) continue;
        const char *name = is_new ? an_arena_copy(&sequence->arena, call->name, strlen(call->name)) : NULL;
        const char *text = an_arena_copy(&sequence->arena, length ? call->arguments.data + given : "", length);
        if ((is_new && !name) || !text) return false;
        parts[piece->tool_call_count++] = (anneal_tool_call){i, name, text, length, call->complete};
        sequence->calls_named = i + 1;
        sequence->calls_ended += call->complete;
        sequence->arguments_given = call->complete ? 0 : call->arguments.length;
    }
    return parts != NULL;
}

/* Makes a piece of whatever the reply has gained. `logits` is NULL for the text held back until the end. */
static an_code add_piece(an_sequence *sequence, int32_t token, const an_logits *logits, bool was_thinking) {
    an_reply_view view = an_reply_read(sequence->reply);
    anneal_piece piece = {.text_length = view.text_length - sequence->text_given,
                          .reasoning_length = view.reasoning_length - sequence->reasoning_given,
                          .token = token};
    if (!add_calls(sequence, &view, &piece)) return an_no_memory(&sequence->error);
    if (!logits && !piece.text_length && !piece.reasoning_length && !piece.tool_call_count) return ANNEAL_OK;
    if (logits && sequence->sampler.settings.logprobs >= 0)
        piece.logprob_count = an_min((size_t)sequence->sampler.settings.logprobs, logits->count) + 1;

    an_arena *arena = &sequence->arena;
    piece.text = an_arena_copy(arena, view.text + sequence->text_given, piece.text_length);
    piece.reasoning = an_arena_copy(arena, view.reasoning + sequence->reasoning_given, piece.reasoning_length);
    an_piece *node = an_arena_alloc(arena, sizeof *node + piece.logprob_count * sizeof(anneal_logprob));
    if (!piece.text || !piece.reasoning || !node) return an_no_memory(&sequence->error);
    if (piece.logprob_count) {
        anneal_logprob *logprobs = (anneal_logprob *)(node + 1);
        an_logprobs(logits, token, piece.logprob_count - 1, logprobs);
        piece.logprobs = logprobs;
    }
    node->piece = piece;
    node->thought = logits && (was_thinking || view.thinking);
    *(sequence->last ? &sequence->last->next : &sequence->first) = node;
    sequence->last = node;
    sequence->piece_count++;
    sequence->text_given = view.text_length;
    sequence->reasoning_given = view.reasoning_length;
    return ANNEAL_OK;
}

an_code an_sequence_end(an_sequence *sequence, anneal_finish finish) {
    sequence->ended = true;
    AN_TRY(an_reply_finish(sequence->reply, &sequence->error));
    an_reply_view view = an_reply_read(sequence->reply);
    if (view.stopped) finish = ANNEAL_FINISH_STOP;
    sequence->finish = finish == ANNEAL_FINISH_STOP && view.call_count ? ANNEAL_FINISH_TOOL_CALLS : finish;
    return add_piece(sequence, -1, NULL, false);
}

static an_code accept(an_sequence *sequence, int32_t token, const an_logits *logits) {
    sequence->last_at = an_now();
    if (sequence->made++ == 0) sequence->first_at = sequence->last_at;
    if (an_sequence_ends_at(sequence, token)) return an_sequence_end(sequence, ANNEAL_FINISH_STOP);
    AN_TRY(append(sequence, &token, 1, AN_IN_ANSWER, &sequence->error));
    if (sequence->constraint) AN_TRY(an_constraint_accept(sequence->constraint, token, &sequence->error));
    bool was_thinking = an_reply_read(sequence->reply).thinking;
    AN_TRY(an_reply_add_token(sequence->reply, sequence->folder->tokenizer, token, &sequence->error));
    AN_TRY(add_piece(sequence, token, logits, was_thinking));
    if (an_reply_read(sequence->reply).stopped ||
        (sequence->constraint && an_constraint_has_ended(sequence->constraint)))
        return an_sequence_end(sequence, ANNEAL_FINISH_STOP);
    return sequence->made == sequence->budget ? an_sequence_end(sequence, ANNEAL_FINISH_LENGTH) : ANNEAL_OK;
}

an_code an_sequence_advance(an_sequence *sequence, const an_logits *logits, const int32_t *draft, size_t draft_count,
                            an_candidate *scratch) {
    sequence->drafted += draft_count;
    for (size_t i = 0;; i++) {
        int32_t token = 0, position = (int32_t)sequence->tokens.count;
        AN_TRY(an_sampler_choose(&sequence->sampler, &logits[i], allowed_after(sequence, i), position, scratch, &token,
                                 &sequence->error));
        AN_TRY(accept(sequence, token, &logits[i]));
        bool agreed = i < draft_count && token == draft[i];
        sequence->accepted += agreed;
        if (!agreed || sequence->ended) return ANNEAL_OK;
    }
}
