#include "text/tokenizer/bpe.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"

enum { ENTRY_MASK = (1 << 22) - 1 };

static bool index_init(an_bpe_hash_index *index, size_t entries) {
    index->size = 8;
    while (index->size < entries + entries / 2) index->size *= 2;
    index->slots = an_pages_alloc(index->size * sizeof *index->slots, true);
    return index->slots != NULL;
}

bool an_bpe_init(an_bpe *bpe, size_t bytes, size_t indexed_tokens, size_t merges) {
    bpe->byte_capacity = bytes;
    bpe->merge_capacity = merges;
    bpe->bytes = an_pages_alloc(bytes, false);
    bpe->tokens = an_pages_alloc(AN_MOST_TOKENS * sizeof *bpe->tokens, false);
    bpe->merges = an_pages_alloc(merges * sizeof *bpe->merges, true);
    /* The address differs from run to run, so no file can be written to make all its tokens collide. */
    bpe->seed = (uintptr_t)bpe->tokens;
    return bpe->bytes && bpe->tokens && bpe->merges && index_init(&bpe->token_index, indexed_tokens) &&
           index_init(&bpe->merge_index, merges);
}

void an_bpe_free(an_bpe *bpe) {
    an_pages_free(bpe->bytes, bpe->byte_capacity);
    an_pages_free(bpe->tokens, AN_MOST_TOKENS * sizeof *bpe->tokens);
    an_pages_free(bpe->merges, bpe->merge_capacity * sizeof *bpe->merges);
    an_pages_free(bpe->token_index.slots, bpe->token_index.size * sizeof(uint32_t));
    an_pages_free(bpe->merge_index.slots, bpe->merge_index.size * sizeof(uint32_t));
}

/* ---- Looking up ---- */

static uint64_t mix(uint64_t hash, uint64_t word) {
    __uint128_t product = (__uint128_t)(hash ^ word) * 0x9E3779B97F4A7C15U;
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static uint64_t hash_bytes(uint64_t seed, const char *bytes, size_t length) {
    uint64_t hash = mix(seed, length), word = 0;
    for (; length >= sizeof word; bytes += sizeof word, length -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash, word);
    }
    for (size_t i = 0; i < length; i++) word = word << 8 | (uint8_t)bytes[i];
    return mix(hash, word);
}

/* A walk over the slots where one key may be. */
typedef struct {
    const an_bpe_hash_index *index;
    size_t next;
    uint32_t tag, *slot;
} probe;

static probe probe_start(const an_bpe_hash_index *index, uint64_t hash) {
    return (probe){index, hash >> 32, (uint32_t)hash & ~(uint32_t)ENTRY_MASK, NULL};
}

/* The next entry with the key's tag, or -1 with `slot` left on an empty one. */
static int32_t probe_next(probe *walk) {
    do {
        walk->slot = &walk->index->slots[walk->next & (walk->index->size - 1)];
        walk->next++;
    } while (*walk->slot && (*walk->slot ^ walk->tag) > ENTRY_MASK);
    return (int32_t)(*walk->slot & ENTRY_MASK) - 1;
}

static void probe_store(const probe *walk, size_t entry) { *walk->slot = walk->tag | (uint32_t)(entry + 1); }

static int32_t find_token(const an_bpe *bpe, const char *bytes, size_t length, probe *walk) {
    *walk = probe_start(&bpe->token_index, hash_bytes(bpe->seed, bytes, length));
    for (;;) {
        int32_t id = probe_next(walk);
        if (id < 0) return id;
        const an_bpe_token *token = &bpe->tokens[id];
        if (token->length == length && memcmp(bpe->bytes + token->offset, bytes, length) == 0) return id;
    }
}

static int32_t find_rank(const an_bpe *bpe, int32_t left, int32_t right, probe *walk) {
    *walk = probe_start(&bpe->merge_index, mix(bpe->seed, (uint64_t)left << 32 | (uint32_t)right));
    for (;;) {
        int32_t rank = probe_next(walk);
        if (rank < 0 || (bpe->merges[rank].left == left && bpe->merges[rank].right == right)) return rank;
    }
}

void an_bpe_define(an_bpe *bpe, int32_t id, const char *bytes, size_t length) {
    AN_ASSERT(id >= 0 && id < AN_MOST_TOKENS && !bpe->tokens[id].exists);
    AN_ASSERT(length <= bpe->byte_capacity - bpe->byte_count);
    memcpy(bpe->bytes + bpe->byte_count, bytes, length);
    bpe->tokens[id] = (an_bpe_token){.offset = (uint32_t)bpe->byte_count, .length = (uint32_t)length, .exists = true};
    bpe->byte_count += length;
    if (id >= bpe->size) bpe->size = id + 1;
}

int32_t an_bpe_index(an_bpe *bpe, int32_t id) {
    probe walk;
    int32_t earlier = find_token(bpe, bpe->bytes + bpe->tokens[id].offset, bpe->tokens[id].length, &walk);
    if (earlier >= 0) return earlier;
    probe_store(&walk, (size_t)id);
    bpe->tokens[id].indexed = true;
    return id;
}

int32_t an_bpe_find(const an_bpe *bpe, const char *bytes, size_t length) {
    probe walk;
    return find_token(bpe, bytes, length, &walk);
}

void an_bpe_index_merges(an_bpe *bpe) {
    for (size_t rank = 0; rank < bpe->merge_count; rank++) {
        probe walk;
        find_rank(bpe, bpe->merges[rank].left, bpe->merges[rank].right, &walk);
        probe_store(&walk, rank);
    }
}

/* ---- Merging ----
 *
 * The parts of a piece form a linked list. A heap holds [rank | position] for each pair that could merge, so the lowest
 * rank comes first and the leftmost on a tie. An entry that a neighbour's merge has outdated is skipped. */

typedef struct an_bpe_part {
    int32_t id, previous, next; /* `id` is -1 once the part is merged away, and a link is -1 at an end */
} part;

static void heap_push(an_bpe_merger *merger, uint64_t key) {
    size_t at = merger->heap_count++;
    while (at > 0 && merger->heap[(at - 1) / 2] > key) {
        merger->heap[at] = merger->heap[(at - 1) / 2];
        at = (at - 1) / 2;
    }
    merger->heap[at] = key;
}

static uint64_t heap_pop(an_bpe_merger *merger) {
    uint64_t *heap = merger->heap, lowest = heap[0];
    merger->heap_count--;
    size_t count = merger->heap_count, at = 0;
    uint64_t key = heap[count];
    for (size_t child = 1; child < count; child = 2 * at + 1) {
        child += heap[child + 1] < heap[child]; /* heap[count] is `key`, which ends the walk */
        if (heap[child] >= key) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = key;
    return lowest;
}

static void offer_pair(const an_bpe *bpe, an_bpe_merger *merger, int32_t at) {
    const part *parts = merger->parts;
    if (at < 0 || parts[at].next < 0) return;
    probe walk;
    int32_t rank = find_rank(bpe, parts[at].id, parts[parts[at].next].id, &walk);
    if (rank >= 0) heap_push(merger, (uint64_t)rank << 32 | (uint32_t)at);
}

static void merge_lowest(const an_bpe *bpe, an_bpe_merger *merger) {
    uint64_t key = heap_pop(merger);
    const an_bpe_pair *merge = &bpe->merges[key >> 32];
    int32_t at = (int32_t)(uint32_t)key;
    part *parts = merger->parts, *left = &parts[at];
    if (left->id != merge->left || left->next < 0 || parts[left->next].id != merge->right) return;
    left->id = merge->result;
    parts[left->next].id = -1;
    left->next = parts[left->next].next;
    if (left->next >= 0) parts[left->next].previous = at;
    offer_pair(bpe, merger, left->previous);
    offer_pair(bpe, merger, at);
}

bool an_bpe_merge(const an_bpe *bpe, an_bpe_merger *merger, const char *piece, size_t length, an_tokens *out) {
    /* Each merge takes one entry from the heap and adds at most two. */
    if (!an_reserve(&merger->parts, &merger->part_capacity, length, sizeof *merger->parts) ||
        !an_reserve(&merger->heap, &merger->heap_capacity, 2 * length, sizeof *merger->heap))
        return false;
    int32_t count = 0;
    for (size_t i = 0; i < length; i++) {
        int32_t id = bpe->byte_ids[(uint8_t)piece[i]];
        if (id < 0) continue;
        merger->parts[count] = (part){id, count - 1, count + 1};
        count++;
    }
    if (!count) return true;
    merger->parts[count - 1].next = -1;
    for (int32_t at = 0; at < count; at++) offer_pair(bpe, merger, at);
    while (merger->heap_count) merge_lowest(bpe, merger);
    for (int32_t at = 0; at >= 0; at = merger->parts[at].next)
        if (!an_tokens_add(out, merger->parts[at].id)) return false;
    return true;
}

void an_bpe_merger_free(an_bpe_merger *merger) {
    free(merger->parts);
    free(merger->heap);
    *merger = (an_bpe_merger){0};
}
