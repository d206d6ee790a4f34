#include "engine/state/prefix_tree.h"

#include <stdlib.h>

#include "base/assert.h"

static size_t end_of(const an_prefix_node *node) { return node->start + node->length; }
static bool is_idle_tip(const an_prefix_node *node) { return !node->users && !node->children && !node->pins; }

static void hold(an_prefix_tree *tree, an_prefix_node *node) {
    if (node->users == 0) tree->idle--;
    node->users++;
}

static void let_go(an_prefix_tree *tree, an_prefix_node *node) {
    AN_ASSERT(node->users > 0);
    node->users--;
    if (node->users == 0) tree->idle++;
}

/* ---- Searching ---- */

/* The node's parent has been matched already. */
static size_t match(const an_prefix_node *node, const char *salt, const int32_t *tokens, size_t count) {
    if (node->hidden) return 0;
    size_t matched = node->parent ? node->parent->matched : 0;
    if (matched < node->start || (!node->parent && strcmp(node->salt, salt) != 0)) return matched;
    size_t most = an_min(end_of(node), count);
    while (matched < most && node->tokens[matched - node->start] == tokens[matched]) matched++;
    return matched;
}

an_prefix_node *an_prefix_tree_search(const an_prefix_tree *tree, const char *salt, const int32_t *tokens,
                                      size_t count) {
    an_prefix_node *best = NULL;
    for (size_t i = 0; i < tree->count; i++) {
        an_prefix_node *node = tree->nodes[i];
        node->matched = match(node, salt, tokens, count);
        if (node->matched > node->start && (!best || node->matched >= best->matched)) best = node;
    }
    return best;
}

an_prefix_node *an_prefix_tree_ancestor(an_prefix_node *node, size_t length) {
    AN_ASSERT(length > 0);
    while (node->start >= length) node = node->parent;
    AN_ASSERT(length <= end_of(node));
    return node;
}

/* ---- Removing ---- */

static void drop(an_prefix_tree *tree, size_t index) {
    an_prefix_node *node = tree->nodes[index];
    AN_ASSERT(is_idle_tip(node));
    tree->count--;
    memmove(tree->nodes + index, tree->nodes + index + 1, (tree->count - index) * sizeof(an_prefix_node *));
    tree->idle--;
    if (node->parent) node->parent->children--;
    an_page_pool_give_back(tree->pool, AN_STATE_PAGED, node->page);
    free(node);
}

bool an_prefix_tree_evict(an_prefix_tree *tree) {
    size_t oldest = tree->count;
    for (size_t i = 0; i < tree->count; i++) {
        if (!is_idle_tip(tree->nodes[i])) continue;
        if (oldest == tree->count || tree->nodes[i]->used_at < tree->nodes[oldest]->used_at) oldest = i;
    }
    if (oldest == tree->count) return false;
    drop(tree, oldest);
    return true;
}

/* Children come after their parents, so one pass from the end removes whole branches. */
void an_prefix_tree_prune(an_prefix_tree *tree) {
    for (size_t i = tree->count; i > 0; i--)
        if (is_idle_tip(tree->nodes[i - 1])) drop(tree, i - 1);
}

void an_prefix_tree_clear(an_prefix_tree *tree) {
    an_prefix_tree_prune(tree);
    for (size_t i = 0; i < tree->count; i++) tree->nodes[i]->hidden = true;
    if (tree->count) return;
    free(tree->nodes);
    tree->nodes = NULL;
    tree->capacity = 0;
}

/* ---- Paths ---- */

an_code an_prefix_tree_attach(an_prefix_tree *tree, an_prefix_path *path, an_prefix_node *tip, an_error *error) {
    AN_ASSERT(!path->tip);
    size_t count = tip->start / tree->page_tokens + 1;
    if (!an_reserve(&path->pages, &path->capacity, count, sizeof(an_page *))) return an_no_memory(error);
    path->tip = tip;
    path->count = count;
    for (an_prefix_node *node = tip; node; node = node->parent) {
        hold(tree, node);
        count--;
        path->pages[count] = node->page;
    }
    return ANNEAL_OK;
}

/* Adds an empty node to the tree, with one user. */
static an_code add_node(an_prefix_tree *tree, an_prefix_node *parent, const char *salt, an_prefix_node **out,
                        an_error *error) {
    if (!an_reserve(&tree->nodes, &tree->capacity, tree->count + 1, sizeof(an_prefix_node *)))
        return an_no_memory(error);
    an_prefix_node *node = malloc(sizeof *node + tree->page_tokens * sizeof(int32_t));
    if (!node) return an_no_memory(error);
    *node = (an_prefix_node){.parent = parent,
                             .start = parent ? parent->start + tree->page_tokens : 0,
                             .users = 1,
                             .hidden = parent ? parent->hidden : !tree->shares};
    an_code code = an_page_pool_take(tree->pool, AN_STATE_PAGED, &node->page, error);
    if (code != ANNEAL_OK) {
        free(node);
        return code;
    }
    memcpy(node->salt, salt, strnlen(salt, AN_LONGEST_SALT));
    if (parent) parent->children++;
    tree->nodes[tree->count++] = node;
    *out = node;
    return ANNEAL_OK;
}

an_code an_prefix_tree_grow(an_prefix_tree *tree, an_prefix_path *path, const char *salt, an_error *error) {
    if (!an_reserve(&path->pages, &path->capacity, path->count + 1, sizeof(an_page *))) return an_no_memory(error);
    AN_TRY(add_node(tree, path->tip, salt, &path->tip, error));
    path->pages[path->count++] = path->tip->page;
    return ANNEAL_OK;
}

bool an_prefix_tree_can_append(const an_prefix_tree *tree, const an_prefix_path *path, size_t length) {
    const an_prefix_node *tip = path->tip;
    return length == tip->start + tree->page_tokens || (tip->users == 1 && length == end_of(tip));
}

an_code an_prefix_tree_unshare(an_prefix_tree *tree, an_prefix_path *path, size_t length, an_error *error) {
    an_prefix_node *shared = path->tip;
    size_t kept = length - shared->start;
    bool is_alone = shared->users == 1 && !shared->children && !shared->pins;
    if (is_alone && !an_page_pool_has_room(tree->pool, AN_STATE_PAGED)) {
        shared->length = kept;
        return ANNEAL_OK;
    }
    an_prefix_node *copy = NULL;
    AN_TRY(add_node(tree, shared->parent, shared->salt, &copy, error));
    an_page_pool_copy(tree->pool, AN_STATE_PAGED, copy->page, shared->page, kept);
    memcpy(copy->tokens, shared->tokens, kept * sizeof(int32_t));
    copy->length = kept;
    path->tip = copy;
    path->pages[path->count - 1] = copy->page;
    let_go(tree, shared);
    return ANNEAL_OK;
}

void an_prefix_tree_record(const an_prefix_tree *tree, const an_prefix_path *path, const int32_t *tokens,
                           size_t length) {
    AN_ASSERT(length <= path->count * tree->page_tokens);
    for (an_prefix_node *node = path->tip; node; node = node->parent) {
        size_t recorded = end_of(node), end = an_min(length, node->start + tree->page_tokens);
        for (size_t at = recorded; at < end; at++) node->tokens[at - node->start] = tokens[at];
        bool had_tokens = node->length > 0; /* then all the nodes before it are full already */
        if (end > recorded) node->length = end - node->start;
        if (had_tokens) return;
    }
}

/* Whether it holds nothing, or nothing that the path of the last search does not. */
static bool is_redundant(const an_prefix_node *node) {
    return node->hidden || node->length == 0 || node->matched == end_of(node);
}

/* Repeating a request must not fill the cache with copies. */
void an_prefix_tree_detach(an_prefix_tree *tree, an_prefix_path *path, const int32_t *tokens, size_t length) {
    if (path->tip) {
        (void)an_prefix_tree_search(tree, path->tip->salt, tokens, path->tip->hidden ? 0 : length);
        tree->clock++;
        for (an_prefix_node *node = path->tip; node; node = node->parent) {
            let_go(tree, node);
            node->used_at = tree->clock;
            node->matched = 0;
        }
        for (size_t i = tree->count; i > 0; i--)
            if (is_idle_tip(tree->nodes[i - 1]) && is_redundant(tree->nodes[i - 1])) drop(tree, i - 1);
    }
    free(path->pages);
    *path = (an_prefix_path){0};
}
