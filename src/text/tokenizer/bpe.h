/* bpe.h: the vocabulary and the merges, in a few blocks of pages, and merging with them.
 *
 *   token_index: hash(bytes)       -> id     tokens[id]:   where its bytes lie in `bytes`
 *   merge_index: hash(left, right) -> rank   merges[rank]: left, right, result
 *
 * Tokens are held as the bytes they stand for, not as the file's printable symbols. */
#pragma once

#include "text/tokenizer/tokens.h"

enum { AN_MOST_TOKENS = 1 << 20, AN_MOST_MERGES = 1 << 21 };

typedef struct {
    uint32_t offset;
    uint32_t length : 29;
    uint32_t exists : 1, indexed : 1, special : 1;
} an_bpe_token;

typedef struct {
    int32_t left, right, result;
} an_bpe_pair;

/* Open addressing. A slot is 0 or [10 bits of the hash | 22 bits: entry + 1], so a miss seldom leaves the index. */
typedef struct {
    uint32_t *slots;
    size_t size; /* a power of two */
} an_bpe_hash_index;

typedef struct {
    char *bytes;
    size_t byte_count, byte_capacity;
    an_bpe_token *tokens; /* room for AN_MOST_TOKENS; the pages past `size` are never touched */
    int32_t size;
    an_bpe_pair *merges;
    size_t merge_count, merge_capacity;
    an_bpe_hash_index token_index, merge_index;
    uint64_t seed;
    int32_t byte_ids[256]; /* -1 for a byte with no token */
} an_bpe;

/* Makes room for this much, for good. `bpe` starts as {0}, and is freed even if this fails. */
bool an_bpe_init(an_bpe *bpe, size_t bytes, size_t indexed_tokens, size_t merges);
void an_bpe_free(an_bpe *bpe);

/* Gives an unused id its bytes. */
void an_bpe_define(an_bpe *bpe, int32_t id, const char *bytes, size_t length);
/* Lets an_bpe_find see a defined token. Gives `id`, or the token that has these bytes already. */
int32_t an_bpe_index(an_bpe *bpe, int32_t id);
int32_t an_bpe_find(const an_bpe *bpe, const char *bytes, size_t length);
/* Call once `merges` is filled. A pair listed twice takes its later rank, as in the tokenizers library. */
void an_bpe_index_merges(an_bpe *bpe);

/* Working memory for merging, good for many pieces. Start from {0}. */
typedef struct {
    struct an_bpe_part *parts;
    uint64_t *heap;
    size_t part_capacity, heap_count, heap_capacity;
} an_bpe_merger;

/* Appends the ids of a piece shorter than 2 GiB, in O(n log n). False if memory ran out. */
bool an_bpe_merge(const an_bpe *bpe, an_bpe_merger *merger, const char *piece, size_t length, an_tokens *out);
void an_bpe_merger_free(an_bpe_merger *merger);
