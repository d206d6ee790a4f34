#include "engine/sequence.h"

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
    int32_t vocabulary = an_tokenizer_size(job->folder->tokenizer);
    an_code code = an_sampler_init(&sequence->sampler, &job->sampling, vocabulary, job->biases, job->bias_count, error);
    if (code == ANNEAL_OK) code = an_reply_new(&job->reply, &sequence->reply, error);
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
    an_reply_free(sequence->reply);
    an_arena_free(&sequence->arena);
    free(sequence);
}

bool an_sequence_is_cancelled(const an_sequence *sequence) {
    return atomic_load(&sequence->cancelled) || an_watch_fired(sequence->watch);
}

static bool is_end(const an_sequence *sequence, int32_t token) {
    for (size_t i = 0; !sequence->ignore_eos && i < sequence->folder->end_token_count; i++)
        if (sequence->folder->end_tokens[i] == token) return true;
    return false;
}

an_code an_sequence_draft(an_sequence *sequence, size_t cheap, size_t room, int32_t *out, size_t *count) {
    room = an_min(room, sequence->budget - sequence->made - 1);
    size_t proposed = an_drafter_propose(&sequence->drafter, cheap, room, out);
    *count = 0;
    while (*count < proposed && !is_end(sequence, out[*count])) ++*count;
    return an_sampler_note(&sequence->sampler, out, *count, AN_IN_DRAFT, &sequence->error);
}

/* Makes a piece of whatever the reply has gained. `logits` is NULL for the text held back until the end. */
static an_code add_piece(an_sequence *sequence, int32_t token, const an_logits *logits) {
    an_reply_view view = an_reply_read(sequence->reply);
    anneal_piece piece = {.text_length = view.text_length - sequence->text_given,
                          .reasoning_length = view.reasoning_length - sequence->reasoning_given,
                          .token = token};
    if (!logits && !piece.text_length && !piece.reasoning_length) return ANNEAL_OK;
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
    sequence->finish = an_reply_read(sequence->reply).stopped ? ANNEAL_FINISH_STOP : finish;
    return add_piece(sequence, -1, NULL);
}

static an_code accept(an_sequence *sequence, int32_t token, const an_logits *logits) {
    sequence->last_at = an_now();
    if (sequence->made++ == 0) sequence->first_at = sequence->last_at;
    if (is_end(sequence, token)) return an_sequence_end(sequence, ANNEAL_FINISH_STOP);
    AN_TRY(append(sequence, &token, 1, AN_IN_ANSWER, &sequence->error));
    if (!an_tokenizer_is_special(sequence->folder->tokenizer, token)) {
        size_t length = 0;
        const char *bytes = an_tokenizer_bytes(sequence->folder->tokenizer, token, &length);
        AN_TRY(an_reply_add(sequence->reply, bytes, length, &sequence->error));
    }
    AN_TRY(add_piece(sequence, token, logits));
    if (an_reply_read(sequence->reply).stopped) return an_sequence_end(sequence, ANNEAL_FINISH_STOP);
    return sequence->made == sequence->budget ? an_sequence_end(sequence, ANNEAL_FINISH_LENGTH) : ANNEAL_OK;
}

an_code an_sequence_advance(an_sequence *sequence, const an_logits *logits, const int32_t *draft, size_t draft_count,
                            an_candidate *scratch) {
    sequence->drafted += draft_count;
    for (size_t i = 0;; i++) {
        int32_t token = 0, position = (int32_t)sequence->tokens.count;
        AN_TRY(an_sampler_choose(&sequence->sampler, &logits[i], position, scratch, &token, &sequence->error));
        AN_TRY(accept(sequence, token, &logits[i]));
        bool agreed = i < draft_count && token == draft[i];
        sequence->accepted += agreed;
        if (!agreed || sequence->ended) return ANNEAL_OK;
    }
}
