#include "engine/generate/generator.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

_Static_assert(sizeof(an_sampler_candidate) <= AN_TASK_SCRATCH_BYTES, "the sampler works in the task's scratch");

static bool is_end_token(const an_folder *folder, int32_t token) {
    for (size_t i = 0; i < folder->end_token_count; i++)
        if (folder->end_tokens[i] == token) return true;
    return false;
}

static bool ends_at(const an_generator *generator, int32_t token) {
    return !generator->ignore_eos && is_end_token(generator->folder, token);
}

static an_code append(an_generator *generator, const int32_t *ids, size_t count, an_sampler_origin origin,
                      an_error *error) {
    an_tokens *tokens = &generator->sequence.tokens;
    if (!an_reserve(&tokens->ids, &tokens->capacity, tokens->count + count, sizeof *ids)) return an_no_memory(error);
    memcpy(tokens->ids + tokens->count, ids, count * sizeof *ids);
    tokens->count += count;
    AN_TRY(an_sampler_note(&generator->sampler, ids, count, origin, error));
    if (generator->no_draft) return ANNEAL_OK;
    for (size_t i = 0; i < count; i++) {
        size_t length = 0;
        const char *text = an_tokenizer_bytes(generator->folder->tokenizer, ids[i], &length);
        AN_TRY(an_drafter_add(&generator->drafter, ids[i], text, length, origin == AN_SAMPLER_ANSWER, error));
    }
    return ANNEAL_OK;
}

/* ---- Before a step ---- */

/* Drafts the text that the constraint forces, or else the drafter's guess, and finds the tokens that are allowed after
 * each token of that draft. */
static an_code look_ahead(void *user, an_lookahead *ahead, an_watch *watch) {
    an_generator *generator = user;
    an_constraint *constraint = generator->constraint;
    size_t room = an_min(an_min(ahead->room, AN_MAX_DRAFT), generator->sequence.budget - generator->made - 1);
    if (generator->no_draft) room = 0;
    size_t proposed = 0;
    if (constraint) AN_TRY(an_constraint_forced(constraint, room, ahead->draft, &proposed, watch, &ahead->error));
    if (!proposed && room) proposed = an_drafter_propose(&generator->drafter, ahead->cheap, room, ahead->draft);
    ahead->count = 0;
    while (ahead->count < proposed && !ends_at(generator, ahead->draft[ahead->count])) ahead->count++;
    if (constraint) AN_TRY(an_constraint_prepare(constraint, ahead->draft, &ahead->count, watch, &ahead->error));
    if (!ahead->count) return ANNEAL_OK;
    return an_sampler_note(&generator->sampler, ahead->draft, ahead->count, AN_SAMPLER_DRAFT, &ahead->error);
}

static const uint32_t *allowed_after(const an_generator *generator, size_t drafted) {
    return generator->constraint ? an_constraint_allowed(generator->constraint, drafted) : NULL;
}

static an_logits ask(const an_sequence *sequence, int32_t row, size_t drafted) {
    const an_generator *generator = (const an_generator *)sequence;
    return an_sampler_ask(&generator->sampler, row, allowed_after(generator, drafted));
}

/* ---- After a step ---- */

/* Ends the reply and releases any text that was held back. */
static an_code end(an_generator *generator, anneal_finish finish) {
    an_sequence *sequence = &generator->sequence;
    sequence->ended = true;
    AN_TRY(an_reply_finish(generator->reply, &sequence->error));
    an_reply_view view = an_reply_read(generator->reply);
    if (view.stopped) finish = ANNEAL_FINISH_STOP;
    generator->finish = finish == ANNEAL_FINISH_STOP && view.call_count ? ANNEAL_FINISH_TOOL_CALLS : finish;
    AN_TRY(an_pieces_finish(&generator->pieces, &view, &sequence->error));
    sequence->output_count = generator->pieces.count;
    return ANNEAL_OK;
}

static an_code accept(an_generator *generator, int32_t token, const an_logits *logits) {
    an_sequence *sequence = &generator->sequence;
    an_error *error = &sequence->error;
    generator->last_at = an_now();
    if (generator->made == 0) generator->first_at = generator->last_at;
    generator->made++;
    if (ends_at(generator, token)) return end(generator, ANNEAL_FINISH_STOP);
    AN_TRY(append(generator, &token, 1, AN_SAMPLER_ANSWER, error));
    if (generator->constraint) AN_TRY(an_constraint_accept(generator->constraint, token, error));

    bool was_thinking = an_reply_read(generator->reply).thinking;
    AN_TRY(an_reply_add_token(generator->reply, generator->folder->tokenizer, token, error));
    an_reply_view view = an_reply_read(generator->reply);
    an_piece_token piece = {.id = token,
                            .thought = was_thinking || view.thinking,
                            .logits = logits,
                            .alternatives = generator->sampler.settings.logprobs};
    AN_TRY(an_pieces_add(&generator->pieces, &view, &piece, error));
    sequence->output_count = generator->pieces.count;

    if (view.stopped || (generator->constraint && an_constraint_has_ended(generator->constraint)))
        return end(generator, ANNEAL_FINISH_STOP);
    return generator->made == sequence->budget ? end(generator, ANNEAL_FINISH_LENGTH) : ANNEAL_OK;
}

/* Chooses a token from the first logits, and one from each later row for as long as the draft agrees. */
static an_code advance(an_sequence *sequence, const an_task_input *input, size_t *accepted) {
    an_generator *generator = (an_generator *)sequence;
    generator->drafted += input->draft_count;
    *accepted = 0;
    while (!sequence->ended) {
        size_t row = *accepted;
        int32_t token = 0;
        AN_TRY(an_sampler_choose(&generator->sampler, &input->logits[row], allowed_after(generator, row),
                                 (int32_t)sequence->tokens.count, input->scratch, &token, &sequence->error));
        AN_TRY(accept(generator, token, &input->logits[row]));
        if (row == input->draft_count || token != input->draft[row]) break;
        *accepted = row + 1;
        generator->accepted++;
    }
    return ANNEAL_OK;
}

static void cancel(an_sequence *sequence) { (void)end((an_generator *)sequence, ANNEAL_FINISH_CANCELLED); }

static const an_task GENERATE = {.ask = ask, .advance = advance, .cancel = cancel};

/* ---- Life ---- */

/* In a chat, an end token closes each message. What follows the last one only opens the reply, and the next turn's
 * template may write it differently. Any other prompt is reused up to its last token, which is always computed. */
static void find_message_ends(an_sequence *sequence, const an_generator_options *options) {
    enum { LONGEST_REPLY_OPENER = 64 };
    size_t most = options->prompt_count - 1, last_end = 0;
    for (size_t i = 1; i < most; i++) {
        if (!is_end_token(options->folder, options->prompt[i])) continue;
        last_end = i + 1;
        if (!sequence->opening_end) sequence->opening_end = last_end;
    }
    sequence->prompt_end = last_end && most - last_end <= LONGEST_REPLY_OPENER ? last_end : most;
}

static an_code start(an_generator *generator, const an_generator_options *options, an_error *error) {
    const an_folder *folder = options->folder;
    AN_TRY(an_sampler_init(&generator->sampler, &options->sampling, an_tokenizer_size(folder->tokenizer),
                           options->biases, options->bias_count, error));
    AN_TRY(an_reply_new(&options->reply, &generator->reply, error));
    an_constraint_options constraint = {.tokenizer = folder->tokenizer,
                                        .tree = options->tree,
                                        .end_tokens = folder->end_tokens,
                                        .end_token_count = folder->end_token_count,
                                        .most_thinking = options->most_thinking};
    if (options->grammar) AN_TRY(an_constraint_new(options->grammar, &constraint, &generator->constraint, error));
    return append(generator, options->prompt, options->prompt_count, AN_SAMPLER_PROMPT, error);
}

an_code an_generator_new(const an_generator_options *options, an_generator **out, an_error *error) {
    *out = NULL;
    an_generator *generator = malloc(sizeof *generator);
    if (!generator) return an_no_memory(error);
    *generator = (an_generator){
        .sequence = {.task = &GENERATE,
                     .prompt_count = options->prompt_count,
                     .budget = options->budget,
                     .room = options->room,
                     .watch = options->watch,
                     .ahead = {.work = look_ahead, .user = generator, .may_be_slow = options->grammar != NULL}},
        .folder = options->folder,
        .ignore_eos = options->ignore_eos,
        .no_draft = options->no_draft,
        .opened_at = an_now()};
    an_sequence *sequence = &generator->sequence;
    (void)snprintf(sequence->state.salt, sizeof sequence->state.salt, "%s", options->salt);
    find_message_ends(sequence, options);
    an_code code = start(generator, options, error);
    if (code == ANNEAL_OK)
        *out = generator;
    else
        an_generator_free(generator);
    return code;
}

void an_generator_free(an_generator *generator) {
    if (!generator) return;
    free(generator->sequence.tokens.ids);
    an_sampler_free(&generator->sampler);
    an_drafter_free(&generator->drafter);
    an_constraint_free(generator->constraint);
    an_reply_free(generator->reply);
    an_pieces_free(&generator->pieces);
    free(generator);
}

size_t an_generator_bytes(const an_generator *generator) {
    enum { TOKEN_BYTES = 24, ADJUSTMENT_BYTES = 32 }; /* with the drafter's copy, and the sampler's index */
    return sizeof *generator + generator->sequence.tokens.count * TOKEN_BYTES +
           generator->sampler.count * ADJUSTMENT_BYTES;
}
