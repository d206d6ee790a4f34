#include "api/result.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"

const char *anneal_finish_name(anneal_finish finish) {
    switch (finish) {
    case ANNEAL_FINISH_STOP: return "stop";
    case ANNEAL_FINISH_LENGTH: return "length";
    case ANNEAL_FINISH_TOOL_CALLS: return "tool_calls";
    case ANNEAL_FINISH_CANCELLED: break;
    }
    return "cancelled";
}

void anneal_result_free(anneal_result *result) { free(result); }

/* ---- The block ---- */

/* Takes the next `size` bytes of the block, which are zeros. */
static void *carve(char **cursor, size_t size) {
    char *start = *cursor;
    *cursor += size;
    return start;
}

static void put(char **cursor, const void *bytes, size_t size) {
    if (size) memcpy(carve(cursor, size), bytes, size);
}

static size_t text_size(const char *text) { return strlen(text) + 1; }

static const char *put_text(char **cursor, const char *text) {
    const char *start = *cursor;
    put(cursor, text, text_size(text));
    return start;
}

/* ---- The reply ---- */

/* Sets the result's counts and lengths for the first `count` pieces, and gives the bytes that joining them takes. */
static size_t measure_pieces(anneal_result *result, const an_piece_node *node, size_t count) {
    size_t call_bytes = 0;
    for (size_t n = 0; n < count; n++) {
        const anneal_piece *piece = &node->piece;
        result->text_length += piece->text_length;
        result->reasoning_length += piece->reasoning_length;
        result->logprobs_per_token = an_max(result->logprobs_per_token, piece->logprob_count);
        if (piece->token >= 0) result->token_count++;
        if (node->thought) result->reasoning_tokens++;
        for (size_t i = 0; i < piece->tool_call_count; i++) {
            const anneal_tool_call *part = &piece->tool_calls[i];
            call_bytes += part->arguments_length;
            if (!part->name) continue;
            result->tool_call_count++;
            call_bytes += sizeof *part + text_size(part->name) + 1; /* with the zero after its arguments */
        }
        node = node->next;
    }
    size_t token_bytes = sizeof(int32_t) + result->logprobs_per_token * sizeof(anneal_logprob);
    return call_bytes + result->token_count * token_bytes + (result->text_length + 1) + (result->reasoning_length + 1);
}

/* The parts of one call follow one another, so its arguments grow in place, over the zero that ended them. */
static void join_call(anneal_tool_call *calls, const anneal_tool_call *part, char **cursor) {
    anneal_tool_call *call = &calls[part->index];
    if (part->name) {
        *call = (anneal_tool_call){.index = part->index, .name = put_text(cursor, part->name)};
        call->arguments = carve(cursor, 1);
    }
    char *end = (char *)carve(cursor, part->arguments_length) - 1;
    memcpy(end, part->arguments, part->arguments_length);
    call->arguments_length += part->arguments_length;
    call->complete = part->complete;
}

/* The most strictly aligned parts come first. */
static void join_pieces(anneal_result *result, const an_piece_node *node, size_t count, char **cursor) {
    anneal_tool_call *calls = carve(cursor, result->tool_call_count * sizeof *calls);
    char *logprobs = carve(cursor, result->token_count * result->logprobs_per_token * sizeof(anneal_logprob));
    char *tokens = carve(cursor, result->token_count * sizeof(int32_t));
    char *text = carve(cursor, result->text_length + 1);
    char *reasoning = carve(cursor, result->reasoning_length + 1);
    result->tool_calls = calls;
    result->logprobs = result->logprobs_per_token ? (const anneal_logprob *)logprobs : NULL;
    result->tokens = (const int32_t *)tokens;
    result->text = text;
    result->reasoning = reasoning;
    for (size_t n = 0; n < count; n++) {
        const anneal_piece *piece = &node->piece;
        put(&logprobs, piece->logprobs, piece->logprob_count * sizeof(anneal_logprob));
        put(&text, piece->text, piece->text_length);
        put(&reasoning, piece->reasoning, piece->reasoning_length);
        if (piece->token >= 0) put(&tokens, &piece->token, sizeof piece->token);
        for (size_t i = 0; i < piece->tool_call_count; i++) join_call(calls, &piece->tool_calls[i], cursor);
        node = node->next;
    }
}

/* ---- Where it ran ---- */

/* The bytes for the backend with this index, and those before it. */
static size_t measure_backends(const an_choice *choices, size_t chosen) {
    size_t size = sizeof choices->name + sizeof choices->info.placement;
    for (size_t i = 0; i < chosen; i++)
        size += sizeof(anneal_fallback) + text_size(choices[i].name) + text_size(choices[i].failure.message);
    return size;
}

static void put_backends(anneal_result *result, anneal_fallback *fallbacks, const an_choice *choices, char **cursor) {
    for (size_t i = 0; i < result->fallback_count; i++) {
        fallbacks[i].from = put_text(cursor, choices[i].name);
        fallbacks[i].reason = put_text(cursor, choices[i].failure.message);
    }
    const an_choice *chosen = &choices[result->fallback_count];
    result->fallbacks = fallbacks;
    result->backend = put_text(cursor, chosen->name);
    result->placement = chosen->info.programs ? put_text(cursor, chosen->info.placement) : NULL;
    result->device_programs = chosen->info.programs;
}

/* ---- The whole ---- */

static anneal_result figures_of(const an_generator *generator) {
    const an_sequence *sequence = &generator->sequence;
    return (anneal_result){.finish = generator->finish,
                           .fallback_count = sequence->backend,
                           .prompt_tokens = (int32_t)sequence->prompt_count,
                           .cached_tokens = (int32_t)sequence->cached,
                           .completion_tokens = (int32_t)generator->made,
                           .drafted_tokens = (int32_t)generator->drafted,
                           .accepted_tokens = (int32_t)generator->accepted,
                           .seed = generator->sampler.settings.seed,
                           .prefill_s = generator->made ? generator->first_at - generator->opened_at : 0,
                           .decode_s = generator->last_at - generator->first_at,
                           .device_calls = (int64_t)sequence->device_calls};
}

an_code an_result_new(const an_generator *generator, size_t seen, const an_device *device, anneal_result **out,
                      an_error *error) {
    bool is_cut = seen != SIZE_MAX;
    size_t piece_count = an_min(seen, generator->pieces.count);
    const char *stop = is_cut ? NULL : an_reply_read(generator->reply).stopped;
    anneal_result figures = figures_of(generator);
    size_t size = sizeof figures + (stop ? text_size(stop) : 0);
    size += measure_pieces(&figures, generator->pieces.first, piece_count);
    size += measure_backends(device->choices.items, figures.fallback_count);
    if (is_cut) {
        figures.finish = ANNEAL_FINISH_CANCELLED;
        figures.completion_tokens = (int32_t)figures.token_count;
    }
    char *cursor = calloc(1, size);
    if (!cursor) return an_no_memory(error);

    anneal_result *result = carve(&cursor, sizeof *result);
    anneal_fallback *fallbacks = carve(&cursor, figures.fallback_count * sizeof *fallbacks);
    *result = figures;
    join_pieces(result, generator->pieces.first, piece_count, &cursor);
    put_backends(result, fallbacks, device->choices.items, &cursor);
    result->stop = stop ? put_text(&cursor, stop) : NULL;
    AN_ASSERT(cursor <= (char *)result + size);
    *out = result;
    return ANNEAL_OK;
}
