/* hash_model.h: a language model with no weights. Its logits are a function of a hash of all the tokens so far.
 *
 * It mostly walks round the first few letters, so that drafts are often right and sometimes wrong. */
#pragma once

#include <stdint.h>

/* Token i is the byte i, and the last one is the end token. */
enum { MODEL_END = 256, MODEL_VOCABULARY = MODEL_END + 1, MODEL_LETTER_A = 'a', MODEL_CYCLE = 7 };

#define MODEL_EMPTY_HASH UINT64_C(0x243F6A8885A308D3)

static inline uint64_t model_mix(uint64_t hash, uint64_t more) {
    hash = (hash ^ more * 0x9E3779B97F4A7C15U) + 1;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93U;
    return hash ^ hash >> 32;
}

/* The likeliest token after a text with this hash and this last token. */
static inline int32_t model_favourite(uint64_t hash, int32_t last) {
    if (hash % 250 == 0) return MODEL_END;
    uint64_t letter = hash % 8 == 0 ? hash >> 8 : (uint64_t)last + 1;
    return MODEL_LETTER_A + (int32_t)((letter + MODEL_CYCLE - MODEL_LETTER_A % MODEL_CYCLE) % MODEL_CYCLE);
}

static inline void model_logits(uint64_t hash, int32_t last, float *logits) {
    for (int32_t id = 0; id < MODEL_VOCABULARY; id++) logits[id] = (float)(model_mix(hash, (uint64_t)id) % 4096) / 1024;
    logits[model_favourite(hash, last)] += 4;
}
