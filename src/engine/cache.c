#include "engine/cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct an_node {
    an_page *page;
    an_node *parent;
    size_t start, length; /* its first position, and how many are valid */
    size_t users, children;
    uint64_t used_at;
    bool hidden;    /* not to be shared or kept */
    size_t matched; /* left by match(): the tokens that agree, if all before this page do */
    char salt[AN_LONGEST_SALT + 1];
    int32_t tokens[];
};

static size_t page_tokens(const an_cache *cache) { return (size_t)cache->device->info.state.page_tokens; }
static bool is_idle_tip(const an_node *node) { return node->users == 0 && node->children == 0; }
static bool is_full(const an_cache *cache) { return cache->count >= cache->page_limit; }

static void destroy(const an_cache *cache, an_node *node) {
    cache->device->backend->page_free(cache->device->exec, AN_STATE_PAGED, node->page);
    free(node);
}

/* Removes an idle tip. */
static void drop(an_cache *cache, size_t index) {
    an_node *node = cache->nodes[index];
    memmove(cache->nodes + index, cache->nodes + index + 1, (--cache->count - index) * sizeof(an_node *));
    cache->idle--;
    if (node->parent) node->parent->children--;
    if (cache->spare_count < AN_SPARE_PAGES)
        cache->spares[cache->spare_count++] = node;
    else
        destroy(cache, node);
}

/* Drops the idle tip that was used longest ago, if there is one. */
static bool evict(an_cache *cache) {
    size_t oldest = cache->count;
    for (size_t i = 0; i < cache->count; i++)
        if (is_idle_tip(cache->nodes[i]) &&
            (oldest == cache->count || cache->nodes[i]->used_at < cache->nodes[oldest]->used_at))
            oldest = i;
    if (oldest == cache->count) return false;
    drop(cache, oldest);
    return true;
}

static an_code empty_node(an_cache *cache, an_node **out, an_error *error) {
    if (is_full(cache) && !evict(cache)) return an_fail(error, ANNEAL_NO_MEMORY, "the memory limit leaves no page");
    if (cache->spare_count) {
        *out = cache->spares[--cache->spare_count];
        return ANNEAL_OK;
    }
    an_node *node = malloc(sizeof *node + page_tokens(cache) * sizeof(int32_t));
    if (!node) return an_no_memory(error);
    an_code code = cache->device->backend->page_new(cache->device->exec, AN_STATE_PAGED, &node->page, error);
    if (code == ANNEAL_OK)
        *out = node;
    else
        free(node);
    return code;
}

static an_code add_page(an_cache *cache, an_path *path, an_error *error) {
    if (!an_reserve(&path->pages, &path->capacity, path->count + 1, sizeof(an_page *)) ||
        !an_reserve(&cache->nodes, &cache->capacity, cache->count + 1, sizeof(an_node *)))
        return an_no_memory(error);
    an_node *node = NULL, *parent = path->tip;
    AN_TRY(empty_node(cache, &node, error));
    *node = (an_node){.page = node->page,
                      .parent = parent,
                      .start = path->count * page_tokens(cache),
                      .users = 1,
                      .hidden = parent ? parent->hidden : cache->idle_limit == 0};
    memcpy(node->salt, path->salt, sizeof node->salt);
    if (parent) parent->children++;
    cache->nodes[cache->count++] = node;
    path->pages[path->count++] = node->page;
    path->tip = node;
    return ANNEAL_OK;
}

/* Sets every node's `matched`, and gives the one where the longest match ends, or NULL. */
static an_node *match(const an_cache *cache, const an_path *path, const int32_t *tokens, size_t count) {
    an_node *best = NULL;
    for (size_t i = 0; i < cache->count; i++) {
        an_node *node = cache->nodes[i];
        node->matched = 0;
        bool reached = node->parent ? node->parent->matched == page_tokens(cache) : strcmp(node->salt, path->salt) == 0;
        if (node->hidden || !reached) continue;
        size_t most = an_min(node->length, count - node->start);
        while (node->matched < most && node->tokens[node->matched] == tokens[node->start + node->matched])
            node->matched++;
        if (node->matched && (!best || node->start + node->matched >= best->start + best->matched)) best = node;
    }
    return best;
}

static void hold(an_cache *cache, an_node *node) { cache->idle -= node->users++ == 0; }
static void let_go(an_cache *cache, an_node *node) { cache->idle += --node->users == 0; }

/* Gives the path a tip of its own to write in, holding what matched in the present one. */
static an_code own_tip(an_cache *cache, an_path *path, an_error *error) {
    an_node *shared = path->tip;
    size_t length = shared->matched;
    bool alone = shared->users == 1;
    if (alone && length == shared->length) return ANNEAL_OK;
    if (is_full(cache)) (void)evict(cache);
    if (alone && is_full(cache)) { /* nothing else is left to evict, so the rest of this page goes */
        shared->length = length;
        return ANNEAL_OK;
    }
    path->tip = shared->parent;
    path->count--;
    path->length -= length;
    an_code code = add_page(cache, path, error);
    let_go(cache, shared);
    if (code != ANNEAL_OK) return code;
    cache->device->backend->page_copy(cache->device->exec, AN_STATE_PAGED, path->tip->page, shared->page,
                                      (int32_t)length);
    memcpy(path->tip->tokens, shared->tokens, length * sizeof(int32_t));
    path->tip->length = length;
    path->length += length;
    return ANNEAL_OK;
}

void an_cache_limit(an_cache *cache, size_t pages) {
    cache->page_limit = pages;
    while (cache->count > pages && evict(cache)) continue;
    while (cache->spare_count && cache->count + cache->spare_count > pages)
        destroy(cache, cache->spares[--cache->spare_count]);
}

size_t an_cache_peek(const an_cache *cache, const an_path *path, const int32_t *tokens, size_t count) {
    const an_node *tip = match(cache, path, tokens, count);
    return tip ? tip->start + tip->matched : 0;
}

an_code an_cache_attach(an_cache *cache, an_path *path, const int32_t *tokens, size_t count, an_error *error) {
    an_node *tip = match(cache, path, tokens, count);
    if (!tip) return ANNEAL_OK;
    size_t pages = tip->start / page_tokens(cache) + 1;
    if (!an_reserve(&path->pages, &path->capacity, pages, sizeof(an_page *))) return an_no_memory(error);
    path->tip = tip;
    path->count = pages;
    path->length = tip->start + tip->matched;
    for (an_node *node = tip; node; node = node->parent) {
        hold(cache, node);
        path->pages[--pages] = node->page;
    }
    return tip->matched == page_tokens(cache) ? ANNEAL_OK : own_tip(cache, path, error);
}

an_code an_cache_extend(an_cache *cache, an_path *path, size_t length, an_error *error) {
    while (path->count * page_tokens(cache) < length) AN_TRY(add_page(cache, path, error));
    return ANNEAL_OK;
}

void an_cache_record(const an_cache *cache, an_path *path, const int32_t *tokens, size_t length) {
    for (an_node *node = path->tip; node && node->length < page_tokens(cache); node = node->parent)
        for (; node->length < page_tokens(cache) && node->start + node->length < length; node->length++)
            node->tokens[node->length] = tokens[node->start + node->length];
    path->length = length;
}

void an_cache_release(an_cache *cache, an_path *path, const int32_t *tokens) {
    if (path->tip) {
        /* Repeating a request must not fill the cache, so what this path says again goes, as do empty pages. */
        bool kept = !path->tip->hidden;
        (void)match(cache, path, tokens, kept ? path->length : 0);
        cache->clock++;
        for (an_node *node = path->tip; node; node = node->parent) {
            let_go(cache, node);
            node->used_at = cache->clock;
            node->matched = 0;
        }
        for (size_t i = cache->count; i-- > 0;) {
            const an_node *node = cache->nodes[i];
            if (is_idle_tip(node) && (node->hidden || node->matched == node->length)) drop(cache, i);
        }
    }
    while (cache->idle > cache->idle_limit && evict(cache)) continue;
    free(path->pages);
    path->pages = NULL;
    path->tip = NULL;
    path->count = path->capacity = path->length = 0;
}

void an_cache_clear(an_cache *cache) {
    for (size_t i = cache->count; i-- > 0;) {
        cache->nodes[i]->hidden = true;
        if (is_idle_tip(cache->nodes[i])) drop(cache, i);
    }
    while (cache->spare_count) destroy(cache, cache->spares[--cache->spare_count]);
    if (cache->count) return;
    free(cache->nodes);
    cache->nodes = NULL;
    cache->capacity = 0;
}
