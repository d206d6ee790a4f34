#include "engine/generate/pieces.h"

#include "engine/generate/sampler.h"

/* NULL if memory ran out. Most pieces have no reasoning or no text, and that needs no copy. */
static const char *copy_text(an_pieces *pieces, const char *text, size_t from, size_t length) {
    return length ? an_arena_copy(&pieces->arena, text + from, length) : "";
}

/* Gives the piece what the reply's calls have gained. False if memory ran out. */
static bool add_calls(an_pieces *pieces, const an_reply_view *reply, anneal_piece *piece) {
    size_t first = pieces->calls_ended;
    if (first == reply->call_count) return true;
    anneal_tool_call *parts = an_arena_alloc(&pieces->arena, (reply->call_count - first) * sizeof *parts);
    if (!parts) return false;
    piece->tool_calls = parts;
    for (size_t i = first; i < reply->call_count; i++) {
        const an_tool_call *call = &reply->calls[i];
        size_t given = pieces->argument_bytes;
        size_t length = call->arguments.length - given;
        bool is_new = i == pieces->calls_named;
        if (!is_new && !length) continue;
        const char *name = is_new ? an_arena_copy(&pieces->arena, call->name, strlen(call->name)) : NULL;
        const char *text = copy_text(pieces, call->arguments.data, given, length);
        if ((is_new && !name) || !text) return false;
        parts[piece->tool_call_count++] = (anneal_tool_call){
            .index = i, .name = name, .arguments = text, .arguments_length = length, .complete = call->complete};
        pieces->calls_named = i + 1;
        if (call->complete) pieces->calls_ended++;
        pieces->argument_bytes = call->complete ? 0 : call->arguments.length;
    }
    return true;
}

/* Fills in all that the reply has gained. False if memory ran out. */
static bool add_gains(an_pieces *pieces, const an_reply_view *reply, anneal_piece *piece) {
    piece->text_length = reply->text_length - pieces->text_bytes;
    piece->reasoning_length = reply->reasoning_length - pieces->reasoning_bytes;
    piece->text = copy_text(pieces, reply->text, pieces->text_bytes, piece->text_length);
    piece->reasoning = copy_text(pieces, reply->reasoning, pieces->reasoning_bytes, piece->reasoning_length);
    pieces->text_bytes = reply->text_length;
    pieces->reasoning_bytes = reply->reasoning_length;
    return piece->text && piece->reasoning && add_calls(pieces, reply, piece);
}

static an_code append(an_pieces *pieces, const anneal_piece *piece, bool thought, an_error *error) {
    an_piece_node *node = an_arena_alloc(&pieces->arena, sizeof *node);
    if (!node) return an_no_memory(error);
    node->piece = *piece;
    node->thought = thought;
    if (pieces->last)
        pieces->last->next = node;
    else
        pieces->first = node;
    pieces->last = node;
    pieces->count++;
    return ANNEAL_OK;
}

an_code an_pieces_add(an_pieces *pieces, const an_reply_view *reply, const an_piece_token *token, an_error *error) {
    anneal_piece piece = {.token = token->id};
    if (!add_gains(pieces, reply, &piece)) return an_no_memory(error);
    if (token->alternatives >= 0) {
        size_t alternatives = an_min((size_t)token->alternatives, token->logits->count);
        anneal_logprob *logprobs = an_arena_alloc(&pieces->arena, (1 + alternatives) * sizeof *logprobs);
        if (!logprobs) return an_no_memory(error);
        an_sampler_logprobs(token->logits, token->id, alternatives, logprobs);
        piece.logprobs = logprobs;
        piece.logprob_count = 1 + alternatives;
    }
    return append(pieces, &piece, token->thought, error);
}

an_code an_pieces_finish(an_pieces *pieces, const an_reply_view *reply, an_error *error) {
    anneal_piece piece = {.token = -1};
    if (!add_gains(pieces, reply, &piece)) return an_no_memory(error);
    if (!piece.text_length && !piece.reasoning_length && !piece.tool_call_count) return ANNEAL_OK;
    return append(pieces, &piece, false, error);
}

void an_pieces_free(an_pieces *pieces) { an_arena_free(&pieces->arena); }
