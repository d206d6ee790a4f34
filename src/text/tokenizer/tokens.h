/* tokens.h: a growing list of token ids. */
#pragma once

#include "base/memory.h"

/* Start from {0}; free `ids`. */
typedef struct {
    int32_t *ids;
    size_t count, capacity;
} an_tokens;

/* False if memory ran out. */
static inline bool an_tokens_add(an_tokens *tokens, int32_t id) {
    if (!an_reserve(&tokens->ids, &tokens->capacity, tokens->count + 1, sizeof id)) return false;
    tokens->ids[tokens->count++] = id;
    return true;
}
