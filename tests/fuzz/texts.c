/* texts.c: tokenizers, templates and schemas. */
#include <stdlib.h>

#include "base/utf8.h"
#include "fuzz/targets.h"
#include "text/chat/chat.h"
#include "text/constraint/constraint.h"
#include "text/constraint/grammar_request.h"
#include "text/tokenizer/split.h"

static an_tokenizer *load(const char *file) {
    an_problems problems = {0};
    an_tokenizer *tokenizer = an_tokenizer_load(file, &problems);
    an_problems_free(&problems);
    return tokenizer;
}

/* `decoded` gets the tokens' bytes. */
static bool encode(const an_tokenizer *tokenizer, const char *text, size_t size, an_buffer *decoded) {
    an_tokens tokens = {0};
    bool encoded = an_tokenizer_encode_raw(tokenizer, text, size, &tokens, NULL) == ANNEAL_OK;
    for (size_t i = 0, length; encoded && i < tokens.count; i++) {
        must(tokens.ids[i] >= 0 && tokens.ids[i] < an_tokenizer_size(tokenizer));
        const char *piece = an_tokenizer_bytes(tokenizer, tokens.ids[i], &length);
        an_buffer_add(decoded, piece, length);
    }
    free(tokens.ids);
    return encoded;
}

bool fuzz_tokenizer(const char *bytes, size_t size) {
    static const char text[] = "<|im_start|>the fox's 1234  e\xcc\x81\xe4\xb8\xad\r\n<|im_end|>";
    an_tokenizer *tokenizer = load(scratch_file("tokenizer.json", bytes, size).text);
    an_buffer decoded = {0};
    bool loaded = tokenizer && encode(tokenizer, text, sizeof text - 1, &decoded);
    an_buffer_free(&decoded);
    an_tokenizer_free(tokenizer);
    return loaded;
}

static an_code add_piece(void *pieces, const char *piece, size_t length) {
    must(length > 0 && an_is_utf8(piece, length));
    an_buffer_add(pieces, piece, length);
    return ANNEAL_OK;
}

/* Whatever the pattern, the pieces are whole characters, and together they are the text. */
bool fuzz_pattern(const char *bytes, size_t size) {
    static const char text[] = "The fox's 1234  e\xcc\x81\xe4\xb8\xad\r\n";
    an_split split = {.behavior = pick(2) ? AN_SPLIT_ISOLATED : AN_SPLIT_MERGED_WITH_NEXT, .invert = pick(2)};
    if (!an_is_utf8(bytes, size) || an_pcre_new(bytes, size, false, &split.pattern, NULL) != ANNEAL_OK) return false;
    an_pcre_matcher matcher = an_pcre_matcher_for(sizeof text - 1);
    an_buffer pieces = {0};
    an_code code = an_split_apply(&split, &matcher, text, sizeof text - 1, add_piece, &pieces, NULL);
    must(code == ANNEAL_LIMIT || (code == ANNEAL_OK && pieces.data && strcmp(pieces.data, text) == 0));
    an_buffer_free(&pieces);
    an_pcre_matcher_free(&matcher);
    an_pcre_free(split.pattern);
    return true;
}

static const an_tokenizer *plain_tokenizer(void) {
    static an_tokenizer *tokenizer;
    if (!tokenizer) must((tokenizer = load(fixture("plain.json").text)));
    return tokenizer;
}

bool fuzz_text(const char *bytes, size_t size) {
    static an_tokenizer *normalising;
    if (!normalising) must((normalising = load(fixture("model/tokenizer.json").text)));
    an_buffer decoded = {0};
    bool is_text = encode(plain_tokenizer(), bytes, size, &decoded);
    must(!is_text || (decoded.length == size && (!size || memcmp(decoded.data, bytes, size) == 0)));
    must(encode(normalising, bytes, size, &decoded) == is_text);
    an_buffer_free(&decoded);
    return is_text;
}

bool fuzz_jinja(const char *bytes, size_t size) {
    static json_t *request, *variables;
    if (!request) {
        must((request = json_load_file(fixture("chat.json").text, 0, NULL)));
        must((variables = json_pack("{s:s}", "bos_token", "<s>")));
    }
    an_chat_template *chat;
    an_prompt prompt = {0};
    if (an_chat_template_new(bytes, size, variables, &chat, NULL) != ANNEAL_OK) return false;
    (void)an_chat_render(chat, request, pick(2), &prompt, NULL);
    an_prompt_free(&prompt);
    an_chat_template_free(chat);
    return true;
}

/* A schema that is accepted must never lead to a dead end. */
static void walk(an_constraint *constraint, int32_t vocabulary, int32_t end_token) {
    for (int step = 0; step < 24 && !an_constraint_has_ended(constraint); step++) {
        int32_t draft[4], token = (int32_t)pick((size_t)vocabulary), tried = 0;
        if (an_constraint_forced(constraint, AN_COUNT(draft), draft, &(size_t){0}, NULL, NULL) ||
            an_constraint_prepare(constraint, NULL, &(size_t){0}, NULL, NULL))
            return;
        for (; !an_bitset_has(an_constraint_allowed(constraint, 0), token); token = (token + 1) % vocabulary) {
            tried++;
            must(tried <= vocabulary);
        }
        if (token == end_token || an_constraint_accept(constraint, token, NULL) != ANNEAL_OK) return;
    }
}

bool fuzz_schema(const char *bytes, size_t size) {
    static an_token_tree *tree;
    const an_tokenizer *tokenizer = plain_tokenizer();
    if (!tree) must(an_token_tree_new(tokenizer, &tree, NULL) == ANNEAL_OK);
    int32_t end_token = an_tokenizer_added(tokenizer, "<|im_end|>");
    an_buffer text = {0};
    an_request_grammar grammar = {0};
    an_constraint *constraint = NULL;
    an_buffer_add(&text, bytes, size);
    bool accepted = an_grammar_read(&grammar, text.data, pick(2), NULL, NULL, NULL) == ANNEAL_OK &&
                    an_constraint_new(&grammar.grammar, &(an_constraint_options){tokenizer, tree, &end_token, 1, 0},
                                      &constraint, NULL) == ANNEAL_OK;
    if (accepted) walk(constraint, an_tokenizer_size(tokenizer), end_token);
    an_constraint_free(constraint);
    an_request_grammar_free(&grammar);
    an_buffer_free(&text);
    return accepted;
}
