/* token_tree.c: a radix sort from the first byte on, which meets the nodes in the order that they are stored. */
#include "text/constraint/token_tree.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "text/chat/markers.h"

enum { FEW = 24 };

typedef struct {
    const uint8_t *bytes;
    int32_t id;
    uint16_t length;
    uint16_t key; /* the byte being sorted on, doubled, plus 1 if the token goes on after it */
} entry;

static void sort_few(entry *entries, size_t count) {
    for (size_t i = 1; i < count; i++) {
        entry moved = entries[i];
        size_t at = i;
        for (; at && entries[at - 1].key > moved.key; at--) entries[at] = entries[at - 1];
        entries[at] = moved;
    }
}

/* Not inlined, so that its counts stay out of the recursion's frames. */
__attribute__((noinline)) static void sort_many(entry *entries, size_t count, entry *spare) {
    uint32_t starts[2 * 256 + 1] = {0};
    for (size_t i = 0; i < count; i++) starts[entries[i].key + 1]++;
    for (size_t key = 1; key < AN_COUNT(starts); key++) starts[key] += starts[key - 1];
    for (size_t i = 0; i < count; i++) spare[starts[entries[i].key]++] = entries[i];
    memcpy(entries, spare, count * sizeof *entries);
}

/* The entries share `depth` bytes, and are longer. Tokens of the same bytes each get a node. */
static bool grow(an_token_trie *tree, entry *entries, size_t count, size_t depth, entry *spare) {
    for (entry *e = entries; e < entries + count; e++)
        e->key = (uint16_t)(2 * e->bytes[depth] + (e->length > depth + 1));
    if (count <= FEW)
        sort_few(entries, count);
    else
        sort_many(entries, count, spare);
    for (size_t at = 0, end; at < count; at = end) {
        if (!an_reserve(&tree->nodes, &tree->capacity, tree->count + 1, sizeof *tree->nodes)) return false;
        size_t node = tree->count++;
        unsigned key = entries[at].key;
        bool ends_here = key % 2 == 0;
        tree->nodes[node] = (an_token_trie_node){
            .token = ends_here ? entries[at].id : -1, .byte = (uint8_t)(key / 2), .depth = (uint8_t)depth};
        if (ends_here) at++;
        for (end = at; end < count && entries[end].key == (key | 1);) end++;
        if (end > at && !grow(tree, entries + at, end - at, depth + 1, spare)) return false;
        tree->nodes[node].past = (uint32_t)tree->count;
    }
    return true;
}

/* 0 if the token is not plain. */
static uint8_t plain_characters(const uint8_t *bytes, size_t length, const bool is_special[256]) {
    size_t count = 0;
    bool ascii = true;
    for (const uint8_t *at = bytes; at < bytes + length; at++) {
        if (is_special[*at]) return 0;
        if (*at >> 6 != 2) count++;
        if (*at >= 0x80) ascii = false;
    }
    return ascii || an_is_utf8((const char *)bytes, length) ? (uint8_t)count : 0;
}

/* `entries` has room for twice the vocabulary. Plain tokens fill its first half from the front, and the others from the
 * back. */
static bool build(an_token_tree *tree, const an_tokenizer *tokenizer, entry *entries) {
    size_t size = (size_t)an_tokenizer_size(tokenizer), plain = 0, other = size;
    bool is_special[256] = {['"'] = true, ['\\'] = true};
    for (int byte = 0; byte < ' '; byte++) is_special[byte] = true;
    an_markers_last_bytes(is_special);
    for (int32_t id = 0; (size_t)id < size; id++) {
        size_t length = 0;
        const uint8_t *bytes = (const uint8_t *)an_tokenizer_bytes(tokenizer, id, &length);
        bool silent = an_markers_is_silent(tokenizer, id);
        if (silent) an_bitset_add(tree->silent_set, id);
        if (silent || !length || length > AN_TREE_DEPTH) continue;
        uint8_t characters = plain_characters(bytes, length, is_special);
        entry made = {.bytes = bytes, .id = id, .length = (uint16_t)length};
        if (characters) {
            entries[plain++] = made;
            an_bitset_add(tree->plain_set, id);
        } else {
            entries[--other] = made;
        }
        tree->characters[id] = characters;
        tree->longest = (uint32_t)an_max(tree->longest, characters);
    }
    return grow(&tree->plain, entries, plain, 0, entries + size) &&
           grow(&tree->other, entries + other, size - other, 0, entries + size);
}

an_code an_token_tree_new(const an_tokenizer *tokenizer, an_token_tree **out, an_error *error) {
    size_t words = an_ceil_div((size_t)an_tokenizer_size(tokenizer), 32);
    an_token_tree *tree = malloc(sizeof *tree);
    entry *entries = malloc(2 * 32 * words * sizeof *entries);
    if (tree)
        *tree = (an_token_tree){.words = words,
                                .plain_set = calloc(words, sizeof(uint32_t)),
                                .silent_set = calloc(words, sizeof(uint32_t)),
                                .characters = calloc(words, 32)};
    bool built =
        tree && entries && tree->plain_set && tree->silent_set && tree->characters && build(tree, tokenizer, entries);
    free(entries);
    if (!built) an_token_tree_free(tree);
    *out = built ? tree : NULL;
    return built ? ANNEAL_OK : an_no_memory(error);
}

void an_token_tree_free(an_token_tree *tree) {
    if (!tree) return;
    free(tree->plain.nodes);
    free(tree->other.nodes);
    free(tree->plain_set);
    free(tree->silent_set);
    free(tree->characters);
    free(tree);
}

void an_token_tree_plain(const an_token_tree *tree, uint32_t room, uint32_t *set) {
    memcpy(set, tree->plain_set, tree->words * sizeof *set);
    if (room >= tree->longest) return;
    if (!room) {
        memset(set, 0, tree->words * sizeof *set);
        return;
    }
    for (size_t word = 0; word < tree->words; word++) {
        uint32_t fitting = 0;
        for (size_t bit = 0; bit < 32; bit++) fitting |= (uint32_t)(tree->characters[32 * word + bit] <= room) << bit;
        set[word] &= fitting;
    }
}
