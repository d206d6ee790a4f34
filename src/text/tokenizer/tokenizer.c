/* tokenizer.c: encoding is a row of stages. Each stage cuts its input up and hands the parts to the next:
 *
 *   verbatim added tokens -> NFC -> normalised added tokens -> the splits -> merges
 *
 * The splits are the pre-tokenizer's stages, such as Digits and a pattern. */
#include "text/tokenizer/tokenizer.h"

#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/load.h"
#include "text/tokenizer/nfc.h"
#include "text/tokenizer/unicode.h"

enum { LONGEST_TEXT = 256 << 20 };

an_tokenizer *an_tokenizer_load(const char *path, an_problems *problems) {
    size_t errors = problems->errors;
    an_tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (tokenizer)
        an_tokenizer_read_file(tokenizer, path, problems);
    else
        an_problems_add(problems, ANNEAL_NO_MEMORY, "tokenizer.json", "out of memory");
    if (problems->errors == errors) return tokenizer;
    an_tokenizer_free(tokenizer);
    return NULL;
}

void an_tokenizer_free(an_tokenizer *tokenizer) {
    if (!tokenizer) return;
    for (size_t i = 0; i < tokenizer->split_count; i++) an_pcre_free(tokenizer->splits[i].pattern);
    an_bpe_free(&tokenizer->bpe);
    an_arena_free(&tokenizer->arena);
    free(tokenizer->before.ids);
    free(tokenizer->after.ids);
    free(tokenizer);
}

/* ---- Encoding ---- */

typedef struct {
    const an_tokenizer *tokenizer;
    an_tokens *out;
    an_nfc nfc;
    an_bpe_merger merger;
    an_pcre_matcher matcher;
    size_t next_split;
    an_error *error;
} encoder;

typedef an_code stage(encoder *state, an_quoted_text text);

/* The first of these tokens, which agree before `depth`, whose byte there is at least `byte`. */
static size_t lower_bound(const an_added_token *tokens, size_t low, size_t high, size_t depth, int byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uint8_t)tokens[middle].text[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The id of the longest token that `text` begins with, or -1. */
static int32_t match_added(const an_added_set *set, an_quoted_text text, size_t *length) {
    int32_t id = -1;
    size_t low = 0, high = set->count;
    for (size_t depth = 0; depth < text.length; depth++) {
        int byte = (uint8_t)text.bytes[depth];
        if (!byte || (text.quoted && text.quoted[depth])) break;
        low = lower_bound(set->tokens, low, high, depth, byte);
        high = lower_bound(set->tokens, low, high, depth, byte + 1);
        if (low == high) break;
        if (set->tokens[low].text[depth + 1]) continue;
        id = set->tokens[low].id;
        *length = depth + 1;
    }
    return id;
}

static an_quoted_text slice(an_quoted_text text, size_t from, size_t to) {
    return (an_quoted_text){text.bytes + from, text.quoted ? text.quoted + from : NULL, to - from};
}

static an_code cut_at_added(encoder *state, const an_added_set *set, an_quoted_text text, stage *next) {
    size_t done = 0;
    for (size_t at = 0, length; at < text.length; at += length) {
        length = 1;
        if (!set->starts[(uint8_t)text.bytes[at]]) continue;
        int32_t id = match_added(set, slice(text, at, text.length), &length);
        if (id < 0) continue;
        AN_TRY(next(state, slice(text, done, at)));
        if (!an_tokens_add(state->out, id)) return an_no_memory(state->error);
        done = at + length;
    }
    return next(state, slice(text, done, text.length));
}

static an_code merge_piece(void *user, const char *piece, size_t length) {
    encoder *state = user;
    const an_bpe *bpe = &state->tokenizer->bpe;
    int32_t id = state->tokenizer->ignore_merges ? an_bpe_find(bpe, piece, length) : -1;
    bool added = id >= 0 ? an_tokens_add(state->out, id) : an_bpe_merge(bpe, &state->merger, piece, length, state->out);
    return added ? ANNEAL_OK : an_no_memory(state->error);
}

/* Applies the next split, and those after it to each of its pieces. */
static an_code split_piece(void *user, const char *piece, size_t length) {
    encoder *state = user;
    const an_split *split = &state->tokenizer->splits[state->next_split];
    state->next_split++;
    an_split_sink *sink = state->next_split < state->tokenizer->split_count ? split_piece : merge_piece;
    an_code code = an_split_apply(split, &state->matcher, piece, length, sink, state, state->error);
    state->next_split--;
    return code;
}

static an_code encode_plain(encoder *state, an_quoted_text text) {
    if (!text.length) return ANNEAL_OK;
    if (!state->tokenizer->split_count) return merge_piece(state, text.bytes, text.length);
    return split_piece(state, text.bytes, text.length);
}

static an_code encode_unnormalized(encoder *state, an_quoted_text text) {
    if (state->tokenizer->nfc && !an_nfc_apply(&state->nfc, &text)) return an_no_memory(state->error);
    return cut_at_added(state, &state->tokenizer->in_normal, text, encode_plain);
}

an_code an_tokenizer_encode(const an_tokenizer *tokenizer, const char *text, size_t length, const uint8_t *quoted,
                            an_tokens *out, an_error *error) {
    if (!length) return ANNEAL_OK;
    if (length > LONGEST_TEXT)
        return an_fail(error, ANNEAL_LIMIT, "the text has %zu bytes, expected at most %d", length, LONGEST_TEXT);
    size_t valid = an_utf8_valid_length(text, length);
    if (valid < length)
        return an_fail(error, ANNEAL_INVALID, "the text is not UTF-8: found 0x%02X at byte %zu", (uint8_t)text[valid],
                       valid);
    encoder state = {.tokenizer = tokenizer, .out = out, .matcher = an_pcre_matcher_for(length), .error = error};
    an_code code =
        cut_at_added(&state, &tokenizer->verbatim, (an_quoted_text){text, quoted, length}, encode_unnormalized);
    an_nfc_free(&state.nfc);
    an_bpe_merger_free(&state.merger);
    an_pcre_matcher_free(&state.matcher);
    return code;
}

static an_code append(an_tokens *out, const an_tokens *more, an_error *error) {
    for (size_t i = 0; i < more->count; i++)
        if (!an_tokens_add(out, more->ids[i])) return an_no_memory(error);
    return ANNEAL_OK;
}

an_code an_tokenizer_encode_raw(const an_tokenizer *tokenizer, const char *text, size_t length, an_tokens *out,
                                an_error *error) {
    AN_TRY(append(out, &tokenizer->before, error));
    AN_TRY(an_tokenizer_encode(tokenizer, text, length, NULL, out, error));
    return append(out, &tokenizer->after, error);
}

/* ---- Single tokens ---- */

int32_t an_tokenizer_size(const an_tokenizer *tokenizer) { return tokenizer->bpe.size; }

size_t an_tokenizer_longest(const an_tokenizer *tokenizer) { return tokenizer->longest; }

int32_t an_tokenizer_added(const an_tokenizer *tokenizer, const char *text) {
    size_t length = strlen(text), matched = 0;
    int32_t id = match_added(&tokenizer->added, (an_quoted_text){text, NULL, length}, &matched);
    return matched == length ? id : -1;
}

int32_t an_tokenizer_find(const an_tokenizer *tokenizer, const char *text) {
    int32_t id = an_tokenizer_added(tokenizer, text);
    return id >= 0 ? id : an_bpe_find(&tokenizer->bpe, text, strlen(text));
}

static an_bpe_token token_at(const an_tokenizer *tokenizer, int32_t id) {
    return id >= 0 && id < tokenizer->bpe.size ? tokenizer->bpe.tokens[id] : (an_bpe_token){0};
}

bool an_tokenizer_is_special(const an_tokenizer *tokenizer, int32_t id) { return token_at(tokenizer, id).special; }

const char *an_tokenizer_bytes(const an_tokenizer *tokenizer, int32_t id, size_t *length) {
    an_bpe_token token = token_at(tokenizer, id);
    *length = token.length;
    return tokenizer->bpe.bytes + token.offset;
}
