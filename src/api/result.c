#include "api/result.h"

#include <stdlib.h>
#include <string.h>

const char *anneal_finish_name(anneal_finish finish) {
    if (finish == ANNEAL_FINISH_STOP) return "stop";
    if (finish == ANNEAL_FINISH_TOOL_CALLS) return "tool_calls";
    return finish == ANNEAL_FINISH_LENGTH ? "length" : "cancelled";
}

void anneal_result_free(anneal_result *result) { free(result); }

/* Adds to `*call_bytes` what the calls need. */
static anneal_result measure(const an_generator *generator, size_t pieces, size_t *call_bytes) {
    anneal_result result = {.finish = generator->finish,
                            .prompt_tokens = (int32_t)generator->sequence.prompt_count,
                            .cached_tokens = (int32_t)generator->sequence.cached,
                            .completion_tokens = (int32_t)generator->made,
                            .drafted_tokens = (int32_t)generator->drafted,
                            .accepted_tokens = (int32_t)generator->accepted,
                            .seed = generator->sampler.settings.seed,
                            .prefill_s = generator->made ? generator->first_at - generator->opened_at : 0,
                            .decode_s = generator->last_at - generator->first_at};
    for (const an_piece_node *node = generator->pieces.first; pieces--; node = node->next) {
        result.text_length += node->piece.text_length;
        result.reasoning_length += node->piece.reasoning_length;
        result.token_count += node->piece.token >= 0;
        result.logprobs_per_token = an_max(result.logprobs_per_token, node->piece.logprob_count);
        result.reasoning_tokens += node->thought;
        for (size_t i = 0; i < node->piece.tool_call_count; i++) {
            const anneal_tool_call *part = &node->piece.tool_calls[i];
            result.tool_call_count += part->name != NULL;
            *call_bytes += part->arguments_length + (part->name ? sizeof *part + strlen(part->name) + 2 : 0);
        }
    }
    return result;
}

/* Takes the next `size` bytes of the block. */
static void *carve(char **cursor, size_t size) {
    *cursor += size;
    return *cursor - size;
}

static void put(char **cursor, const void *bytes, size_t size) {
    if (size) memcpy(carve(cursor, size), bytes, size);
}

static const char *put_text(char **cursor, const char *text) {
    const char *start = *cursor;
    put(cursor, text, strlen(text) + 1);
    return start;
}

static void join_pieces(anneal_result *result, const an_piece_node *node, size_t pieces, char **cursor) {
    char *logprobs = carve(cursor, result->token_count * result->logprobs_per_token * sizeof(anneal_logprob));
    int32_t *tokens = carve(cursor, result->token_count * sizeof *tokens);
    char *text = carve(cursor, result->text_length + 1), *reasoning = carve(cursor, result->reasoning_length + 1);
    result->logprobs = result->logprobs_per_token ? (const anneal_logprob *)logprobs : NULL;
    result->tokens = tokens;
    result->text = text;
    result->reasoning = reasoning;
    for (; pieces--; node = node->next) {
        const anneal_piece *piece = &node->piece;
        put(&logprobs, piece->logprobs, piece->logprob_count * sizeof(anneal_logprob));
        put(&text, piece->text, piece->text_length);
        put(&reasoning, piece->reasoning, piece->reasoning_length);
        if (piece->token >= 0) *tokens++ = piece->token;
    }
}

/* The parts of one call follow one another, so its arguments grow in place. */
static void join_calls(anneal_tool_call *calls, const an_piece_node *node, size_t pieces, char **cursor) {
    for (; pieces--; node = node->next)
        for (size_t i = 0; i < node->piece.tool_call_count; i++) {
            const anneal_tool_call *part = &node->piece.tool_calls[i];
            anneal_tool_call *call = &calls[part->index];
            if (part->name) {
                *call = (anneal_tool_call){.index = part->index, .name = put_text(cursor, part->name)};
                call->arguments = carve(cursor, 1);
            }
            memcpy((char *)carve(cursor, part->arguments_length) - 1, part->arguments, part->arguments_length);
            call->arguments_length += part->arguments_length;
            call->complete = part->complete;
        }
}

an_code an_result_new(const an_generator *generator, size_t seen, const an_device *device, anneal_result **out,
                      an_error *error) {
    size_t pieces = an_min(seen, generator->pieces.count);
    const char *stop = seen == SIZE_MAX ? an_reply_read(generator->reply).stopped : NULL;
    size_t size = stop ? strlen(stop) + 1 : 0;
    anneal_result sized = measure(generator, pieces, &size);
    size += sizeof sized + sized.text_length + sized.reasoning_length + 2 +
            sized.token_count * (sizeof(int32_t) + sized.logprobs_per_token * sizeof(anneal_logprob));
    const an_choice *choices = device->choices.items, *chosen = &choices[generator->sequence.backend];
    size += sizeof chosen->name + sizeof chosen->info.placement;
    for (size_t i = 0; i < generator->sequence.backend; i++)
        size += sizeof(anneal_fallback) + strlen(choices[i].name) + strlen(choices[i].failure.message) + 2;
    char *cursor = calloc(1, size);
    if (!cursor) return an_no_memory(error);

    /* The most strictly aligned parts come first. */
    anneal_result *result = carve(&cursor, sizeof *result);
    anneal_fallback *fallbacks = carve(&cursor, generator->sequence.backend * sizeof *fallbacks);
    anneal_tool_call *calls = carve(&cursor, sized.tool_call_count * sizeof *calls);
    *result = sized;
    join_pieces(result, generator->pieces.first, pieces, &cursor);
    join_calls(calls, generator->pieces.first, pieces, &cursor);
    result->tool_calls = calls;
    result->stop = stop ? put_text(&cursor, stop) : NULL;
    for (size_t i = 0; i < generator->sequence.backend; i++) {
        fallbacks[i].from = put_text(&cursor, choices[i].name);
        fallbacks[i].reason = put_text(&cursor, choices[i].failure.message);
    }
    result->fallbacks = fallbacks;
    result->fallback_count = generator->sequence.backend;
    result->backend = put_text(&cursor, chosen->name);
    result->placement = chosen->info.programs ? put_text(&cursor, chosen->info.placement) : NULL;
    result->device_programs = chosen->info.programs;
    result->device_calls = (int64_t)generator->sequence.device_calls;
    if (seen != SIZE_MAX) {
        result->finish = ANNEAL_FINISH_CANCELLED;
        result->completion_tokens = (int32_t)result->token_count;
    }
    *out = result;
    return ANNEAL_OK;
}
