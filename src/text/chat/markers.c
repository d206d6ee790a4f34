#include "text/chat/markers.h"

#include "text/chat/tool_syntax/json.h"

static const an_turn_marker turn_markers[] = {
    {.text = "<|im_start|>", .chatml = true},
    {.text = "<|im_end|>", .chatml = true, .ends_turn = true},
    {.text = "<|start_header_id|>"}, /* Llama 3 */
    {.text = "<|end_header_id|>"},
    {.text = "<|eot_id|>", .ends_turn = true},
    {.text = "<|start_of_role|>"}, /* Granite */
    {.text = "<|end_of_role|>"},
};

static const char *const document_ends[] = {"<|endoftext|>", "<|end_of_text|>"};

/* The first row is the default. */
static const an_think_markers think_markers[] = {
    {.opening = "<think>", .opening_token = "<think>", .closing = "</think>"},
};

static const char *const switches[] = {"/think", "/no_think", "/system_override"};

static const an_tool_syntax *const tool_syntaxes[] = {
    &an_tool_syntax_tagged_json,
    &an_tool_syntax_bare_json,
};

const an_turn_marker *an_markers_of_turns(size_t *count) {
    *count = AN_COUNT(turn_markers);
    return turn_markers;
}

/* `text` may be NULL. */
static bool is_spelled(const an_tokenizer *tokenizer, int32_t token, const char *text) {
    return text && an_tokenizer_added(tokenizer, text) == token;
}

bool an_markers_end_document(const an_tokenizer *tokenizer, int32_t token) {
    for (size_t i = 0; i < AN_COUNT(document_ends); i++)
        if (is_spelled(tokenizer, token, document_ends[i])) return true;
    return false;
}

const an_think_markers *an_markers_think_in_template(const char *source) {
    for (size_t i = 0; i < AN_COUNT(think_markers); i++)
        if (strstr(source, think_markers[i].closing)) return &think_markers[i];
    return NULL;
}

const an_think_markers *an_markers_think_in_vocabulary(const an_tokenizer *tokenizer) {
    for (size_t i = 0; i < AN_COUNT(think_markers); i++)
        if (an_tokenizer_added(tokenizer, think_markers[i].opening_token) >= 0) return &think_markers[i];
    return NULL;
}

const an_think_markers *an_markers_think_default(void) { return &think_markers[0]; }

bool an_markers_is_switch(const char *text, size_t length) {
    for (size_t i = 0; i < AN_COUNT(switches); i++)
        if (length == strlen(switches[i]) && memcmp(text, switches[i], length) == 0) return true;
    return false;
}

const an_tool_syntax *an_markers_tool_syntax(size_t index) {
    return index < AN_COUNT(tool_syntaxes) ? tool_syntaxes[index] : NULL;
}

bool an_markers_is_silent(const an_tokenizer *tokenizer, int32_t token) {
    if (!an_tokenizer_is_special(tokenizer, token)) return false;
    for (size_t i = 0; i < AN_COUNT(think_markers); i++) {
        if (is_spelled(tokenizer, token, think_markers[i].opening_token)) return false;
        if (is_spelled(tokenizer, token, think_markers[i].closing)) return false;
    }
    for (size_t i = 0; i < AN_COUNT(tool_syntaxes); i++)
        for (size_t j = 0; j < AN_TOOL_MOST_MARKERS; j++)
            if (is_spelled(tokenizer, token, tool_syntaxes[i]->markers[j])) return false;
    return true;
}

static void flag_last_byte(bool flags[256], const char *text) {
    if (text) flags[(uint8_t)text[strlen(text) - 1]] = true;
}

void an_markers_last_bytes(bool flags[256]) {
    for (size_t i = 0; i < AN_COUNT(think_markers); i++) flag_last_byte(flags, think_markers[i].closing);
    for (size_t i = 0; i < AN_COUNT(tool_syntaxes); i++) flag_last_byte(flags, an_tool_opener(tool_syntaxes[i]));
}
