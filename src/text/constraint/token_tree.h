/* token_tree.h: a vocabulary arranged by its tokens' bytes, so that a prefix which is refused rules out all that begin
 * with it. It is immutable.
 *
 * Nearly all tokens are plain: whole characters, none of which can end or escape a JSON string, or end a marker. Where
 * any text is welcome they are taken as a block, and only the few others are tried. */
#pragma once

#include "base/bits.h"
#include "text/tokenizer/tokenizer.h"

enum { AN_TREE_DEPTH = 255 };

/* Nodes lie in depth-first order. */
typedef struct {
    int32_t token; /* that ends here, or -1 */
    uint32_t past; /* the node after all those below this one */
    uint8_t byte;
    uint8_t depth; /* the bytes before it */
} an_token_trie_node;

typedef struct {
    an_token_trie_node *nodes;
    size_t count, capacity;
} an_token_trie;

/* Silent tokens, and any longer than AN_TREE_DEPTH, are in neither tree. */
typedef struct {
    an_token_trie plain, other;
    size_t words;
    uint32_t *plain_set, *silent_set;
    uint8_t *characters; /* in each plain token, and 0 for the rest; padded to whole words */
    uint32_t longest;
} an_token_tree;

an_code an_token_tree_new(const an_tokenizer *tokenizer, an_token_tree **out, an_error *error);
void an_token_tree_free(an_token_tree *tree);
/* Makes `set` the plain tokens of at most `room` characters. */
void an_token_tree_plain(const an_token_tree *tree, uint32_t room, uint32_t *set);
