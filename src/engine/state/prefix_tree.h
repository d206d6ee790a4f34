/* prefix_tree.h: the tokens that have been computed, and their paged state.
 *
 * A node is one page's worth of positions. It knows its tokens and the node before it, so a sequence is a path from a
 * root:
 *
 *     [system prompt]──[... user A]──[reply A]         Full nodes are shared, and never written again.
 *                    └─[... user B]──[reply B]         A node where two paths part is copied up to that token.
 *
 * A root has a salt, and only paths with that salt go through it. A node that no path uses is idle, and idle nodes
 * leave from the tips. If the model has no paged state, the nodes hold tokens alone. */
#pragma once

#include "engine/state/page_pool.h"

enum { AN_LONGEST_SALT = 255 };

typedef struct an_prefix_node {
    an_page *page;
    struct an_prefix_node *parent;
    size_t start, length; /* its first position, and how many are valid */
    size_t users;         /* paths that go through it */
    size_t children;
    size_t pins; /* snapshots that end in it; it stays as long as there is one */
    uint64_t used_at;
    bool hidden;    /* not to be shared or kept */
    size_t matched; /* how many of the last search's tokens agree with the path from the root to here */
    char salt[AN_LONGEST_SALT + 1];
    int32_t tokens[];
} an_prefix_node;

/* One sequence's nodes. Start from {0}. */
typedef struct {
    an_prefix_node *tip;
    an_page **pages; /* of each node, as a span wants them */
    size_t count, capacity;
} an_prefix_path;

/* Set the first three fields and zero the rest. */
typedef struct {
    an_page_pool *pool;
    size_t page_tokens;
    bool shares;            /* if not, every node is hidden */
    an_prefix_node **nodes; /* parents before their children */
    size_t count, capacity, idle;
    uint64_t clock;
} an_prefix_tree;

/* Sets every node's `matched`, and gives the node where the longest match ends, or NULL. */
an_prefix_node *an_prefix_tree_search(const an_prefix_tree *tree, const char *salt, const int32_t *tokens,
                                      size_t count);
/* The node that holds the last of the first `length` positions, among `node` and those before it. */
an_prefix_node *an_prefix_tree_ancestor(an_prefix_node *node, size_t length);

/* Starts an empty path with the nodes up to `tip`. */
an_code an_prefix_tree_attach(an_prefix_tree *tree, an_prefix_path *path, an_prefix_node *tip, an_error *error);
/* Whether a path that was attached for `length` positions may write the next one where it is. */
bool an_prefix_tree_can_append(const an_prefix_tree *tree, const an_prefix_path *path, size_t length);
/* Makes that so, by copying the tip. If there is no room for a copy, the path takes the tip over. */
an_code an_prefix_tree_unshare(an_prefix_tree *tree, an_prefix_path *path, size_t length, an_error *error);
/* Adds an empty node to the path. */
an_code an_prefix_tree_grow(an_prefix_tree *tree, an_prefix_path *path, const char *salt, an_error *error);
/* Declares that the path now holds the first `length` of `tokens`. Nothing beyond is ever given to another path. */
void an_prefix_tree_record(const an_prefix_tree *tree, const an_prefix_path *path, const int32_t *tokens,
                           size_t length);
/* Empties the path, which held `length` of `tokens`. Its nodes stay, and idle ones that only repeat them go. */
void an_prefix_tree_detach(an_prefix_tree *tree, an_prefix_path *path, const int32_t *tokens, size_t length);

/* Removes the idle tip that was used longest ago. False if there is none. */
bool an_prefix_tree_evict(an_prefix_tree *tree);
/* Removes every node that leads to no path and no pin. */
void an_prefix_tree_prune(an_prefix_tree *tree);
/* The same, and the others are never shared again and go when their paths do. */
void an_prefix_tree_clear(an_prefix_tree *tree);
