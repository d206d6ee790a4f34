#include "api/prompt.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/utf8.h"

enum { DEFAULT_ROOM = 256 };

typedef struct {
    const an_loaded_model *loaded;
    const anneal_request *request;
    bool must_fit;
    an_encoded_prompt *out;
} encoding;

void an_encoded_prompt_free(an_encoded_prompt *encoded) {
    free(encoded->tokens.ids);
    json_decref(encoded->chat);
}

size_t an_prompt_answer_room(const anneal_request *request) {
    return request->max_tokens ? (size_t)request->max_tokens : DEFAULT_ROOM;
}

/* `bound` qualifies a count that is not exact. */
static an_code check_fit(const encoding *work, size_t tokens, const char *bound, an_error *error) {
    size_t room = an_prompt_answer_room(work->request);
    if (!work->must_fit || tokens + room <= (size_t)work->loaded->context) return ANNEAL_OK;
    return an_fail(error, ANNEAL_TOO_LONG,
                   "this model's maximum context length is %d tokens, but the request needs %s%zu: %s%zu for the "
                   "prompt and %zu for the answer",
                   work->loaded->context, bound, tokens + room, bound, tokens, room);
}

/* Refuses, without encoding it, text that would pass the context even in the longest tokens. */
static an_code check_length(const encoding *work, size_t bytes, an_error *error) {
    size_t fewest = bytes / an_max(an_tokenizer_longest(work->loaded->folder->tokenizer), 1);
    return fewest > (size_t)work->loaded->context ? check_fit(work, fewest, "at least ", error) : ANNEAL_OK;
}

an_code an_prompt_append_message(json_t *array, const char *role, const char *content, size_t length, an_error *error) {
    json_t *message = json_object();
    if (json_array_append_new(array, message) || json_object_set_new(message, "role", json_string_nocheck(role)) ||
        json_object_set_new(message, "content", json_stringn_nocheck(content, length)))
        return an_no_memory(error);
    return ANNEAL_OK;
}

an_code an_prompt_append_messages(json_t *array, const anneal_message *messages, size_t count, an_error *error) {
    if (!count) return an_fail(error, ANNEAL_INVALID, "messages is empty");
    for (size_t i = 0; i < count; i++) {
        const char *role = messages[i].role, *content = messages[i].content;
        if (!role || !content)
            return an_fail(error, ANNEAL_INVALID, "messages[%zu].%s is NULL", i, role ? "content" : "role");
        if (!an_is_utf8(role, strlen(role)) || !an_is_utf8(content, strlen(content)))
            return an_fail(error, ANNEAL_INVALID, "messages[%zu] is not UTF-8", i);
        AN_TRY(an_prompt_append_message(array, role, content, strlen(content), error));
    }
    return ANNEAL_OK;
}

/* Release `*out` even after a failure. */
static an_code chat_object(const anneal_request *request, json_t *conversation, json_t **out, an_error *error) {
    if (request->chat_json) {
        json_error_t problem;
        an_code code =
            an_json_parse_loosely(request->chat_json, strlen(request->chat_json), JSON_ALLOW_NUL, out, &problem);
        if (code == ANNEAL_NO_MEMORY) return an_no_memory(error);
        if (*out) return ANNEAL_OK;
        return an_fail(error, ANNEAL_INVALID, "the chat request is not JSON: line %d, column %d: %s", problem.line,
                       problem.column, problem.text);
    }
    *out = json_object();
    json_t *messages = conversation ? json_incref(conversation) : json_array();
    if (json_object_set_new(*out, "messages", messages)) return an_no_memory(error);
    return conversation ? ANNEAL_OK
                        : an_prompt_append_messages(messages, request->messages, request->message_count, error);
}

/* For a prompt that the caller has written out, which has a think block only on request. */
static const an_think_markers *markers_of_raw_prompt(const encoding *work) {
    if (!work->request->think) return NULL;
    const an_think_markers *markers = an_markers_think_in_vocabulary(work->loaded->folder->tokenizer);
    return markers ? markers : an_markers_think_default();
}

/* A model that has a token for it may think unasked, and its reasoning is kept apart then too. */
static const an_think_markers *markers_of_chat(const encoding *work, const an_prompt *prompt) {
    const an_think_markers *known = an_markers_think_in_vocabulary(work->loaded->folder->tokenizer);
    if (!known && !work->request->think && !prompt->in_reasoning) return NULL;
    if (prompt->think_markers) return prompt->think_markers;
    return known ? known : an_markers_think_default();
}

static an_code encode_chat(const encoding *work, json_t *conversation, an_error *error) {
    const an_folder *folder = work->loaded->folder;
    if (!folder->chat)
        return an_fail(error, ANNEAL_UNSUPPORTED, "the model has no chat template, so it takes only a raw prompt");
    an_prompt prompt = {0};
    an_code code = chat_object(work->request, conversation, &work->out->chat, error);
    if (code == ANNEAL_OK) code = an_chat_render(folder->chat, work->out->chat, work->request->think, &prompt, error);
    if (code == ANNEAL_OK && work->must_fit && prompt.tools_left_out)
        code = an_fail(error, ANNEAL_UNSUPPORTED,
                       "the model's chat template leaves out the request's tools or tool calls");
    if (code == ANNEAL_OK) code = check_length(work, prompt.length, error);
    if (code == ANNEAL_OK)
        code = an_tokenizer_encode(folder->tokenizer, prompt.text, prompt.length, prompt.quoted, &work->out->tokens,
                                   error);
    an_encoded_prompt *out = work->out;
    out->think = prompt.think && work->loaded->abilities.thinks;
    out->in_reasoning = prompt.in_reasoning;
    out->continues = prompt.continues && !prompt.in_reasoning;
    out->think_markers = out->continues ? NULL : markers_of_chat(work, &prompt);
    an_prompt_free(&prompt);
    return code;
}

static an_code encode_raw(const encoding *work, an_error *error) {
    size_t length = strlen(work->request->prompt);
    AN_TRY(check_length(work, length, error));
    return an_tokenizer_encode_raw(work->loaded->folder->tokenizer, work->request->prompt, length, &work->out->tokens,
                                   error);
}

static an_code copy_tokens(const encoding *work, an_error *error) {
    const anneal_request *request = work->request;
    an_tokens *tokens = &work->out->tokens;
    AN_TRY(check_fit(work, request->token_count, "", error));
    AN_TRY(an_prompt_check_ids(work->loaded, request->tokens, request->token_count, error));
    if (!an_reserve(&tokens->ids, &tokens->capacity, request->token_count, sizeof(int32_t))) return an_no_memory(error);
    for (; tokens->count < request->token_count; tokens->count++)
        tokens->ids[tokens->count] = request->tokens[tokens->count];
    return ANNEAL_OK;
}

an_code an_prompt_check_ids(const an_loaded_model *loaded, const int32_t *ids, size_t count, an_error *error) {
    int32_t size = an_tokenizer_size(loaded->folder->tokenizer);
    for (size_t i = 0; i < count; i++)
        if (ids[i] < 0 || ids[i] >= size)
            return an_fail(error, ANNEAL_INVALID, "tokens[%zu] is %d, expected 0 to %d", i, ids[i], size - 1);
    return ANNEAL_OK;
}

an_code an_prompt_encode(const an_loaded_model *loaded, const anneal_request *request, json_t *conversation,
                         bool must_fit, an_encoded_prompt *out, an_error *error) {
    *out = (an_encoded_prompt){.think = request->think};
    encoding work = {.loaded = loaded, .request = request, .must_fit = must_fit, .out = out};
    out->think_markers = markers_of_raw_prompt(&work);
    if (request->tokens)
        AN_TRY(copy_tokens(&work, error));
    else if (request->prompt)
        AN_TRY(encode_raw(&work, error));
    else
        AN_TRY(encode_chat(&work, conversation, error));
    if (must_fit && !out->tokens.count) return an_fail(error, ANNEAL_INVALID, "the prompt is empty");
    return check_fit(&work, out->tokens.count, "", error);
}
