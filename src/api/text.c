/* text.c: text to ids and back. */
#include <stdlib.h>

#include "api/arguments.h"
#include "api/prompt.h"

void anneal_free(void *memory) { free(memory); }

/* Gives the caller the ids if `code` is success, and frees them if not. Even an empty list is not NULL. */
static an_code hand_over(an_code code, an_tokens *tokens, int32_t **out, size_t *out_count, an_error *error) {
    if (code == ANNEAL_OK && !an_reserve(&tokens->ids, &tokens->capacity, 1, sizeof(int32_t)))
        code = an_no_memory(error);
    if (code != ANNEAL_OK) {
        free(tokens->ids);
        return code;
    }
    *out = tokens->ids;
    *out_count = tokens->count;
    return ANNEAL_OK;
}

static an_code clear_ids(int32_t **out, size_t *out_count, an_error *error) {
    AN_REQUIRE(out, error);
    *out = NULL;
    AN_REQUIRE(out_count, error);
    *out_count = 0;
    return ANNEAL_OK;
}

anneal_code anneal_tokenize(anneal_model *model, const anneal_request *request, int32_t **out, size_t *out_count,
                            anneal_error *error) {
    AN_TRY(clear_ids(out, out_count, error));
    anneal_request known;
    AN_TRY(an_arguments_read_request(request, &known, error));
    an_loaded_model *loaded = NULL;
    AN_TRY(an_model_borrow(model, &loaded, error));
    an_encoded_prompt encoded;
    an_code code = an_prompt_encode(loaded, &known, NULL, false, &encoded, error);
    an_loaded_release(loaded);
    json_decref(encoded.chat);
    return hand_over(code, &encoded.tokens, out, out_count, error);
}

anneal_code anneal_tokenize_text(anneal_model *model, const char *text, size_t length, int32_t **out, size_t *out_count,
                                 anneal_error *error) {
    AN_TRY(clear_ids(out, out_count, error));
    if (length) AN_REQUIRE(text, error);
    an_loaded_model *loaded = NULL;
    AN_TRY(an_model_borrow(model, &loaded, error));
    an_tokens tokens = {0};
    an_code code = an_tokenizer_encode_raw(loaded->folder->tokenizer, text ? text : "", length, &tokens, error);
    an_loaded_release(loaded);
    return hand_over(code, &tokens, out, out_count, error);
}

static an_code decode(const an_loaded_model *loaded, const int32_t *tokens, size_t count, an_buffer *text,
                      an_error *error) {
    AN_TRY(an_prompt_check_ids(loaded, tokens, count, error));
    an_buffer_add(text, "", 0);
    for (size_t i = 0; i < count; i++) {
        size_t length = 0;
        const char *bytes = an_tokenizer_bytes(loaded->folder->tokenizer, tokens[i], &length);
        an_buffer_add(text, bytes, length);
    }
    return text->failed ? an_no_memory(error) : ANNEAL_OK;
}

anneal_code anneal_detokenize(anneal_model *model, const int32_t *tokens, size_t count, char **out, size_t *out_length,
                              anneal_error *error) {
    AN_REQUIRE(out, error);
    *out = NULL;
    if (out_length) *out_length = 0;
    if (count) AN_REQUIRE(tokens, error);
    an_loaded_model *loaded = NULL;
    AN_TRY(an_model_borrow(model, &loaded, error));
    an_buffer text = {0};
    an_code code = decode(loaded, tokens, count, &text, error);
    an_loaded_release(loaded);
    if (code != ANNEAL_OK) an_buffer_free(&text);
    *out = text.data;
    if (out_length) *out_length = text.length;
    return code;
}
