/* silent.h: the tokens that add no text to a reply. */
#pragma once

#include "text/tokenizer/tokenizer.h"

/* Special tokens are, but for the tags of thinking and of calls: tokenizers mark those either way, and they must be
 * read alike. */
static inline bool an_token_is_silent(const an_tokenizer *tokenizer, int32_t token) {
    static const char *const tags[] = {"<think>", "</think>", "<tool_call>", "</tool_call>"};
    if (!an_tokenizer_is_special(tokenizer, token)) return false;
    for (size_t i = 0; i < AN_COUNT(tags); i++)
        if (an_tokenizer_added(tokenizer, tags[i]) == token) return false;
    return true;
}
