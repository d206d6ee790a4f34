#include "engine/state/state.h"

#include <stdlib.h>

#include "base/assert.h"

enum {
    TOKENS_IN_A_BARE_NODE = 128, /* for a layout that has no positions in its pages */
    LEAST_GAIN = 16,             /* tokens that a snapshot must save, over the one before it */
    FIRST_STRIDE = 512,          /* a long prompt gets a snapshot here, and then whenever its length has doubled */
};

static bool has_kind(const an_state_cache *cache, an_state_kind kind) {
    return an_page_pool_has_kind(&cache->pool, kind);
}

/* ---- Sizes ---- */

static size_t page_tokens_of(const an_state_layout *layout) {
    return layout->page_tokens ? (size_t)layout->page_tokens : TOKENS_IN_A_BARE_NODE;
}

static uint64_t bytes_of(const an_state_layout *layout, size_t paged, size_t window, size_t recurrent) {
    return paged * layout->page_bytes[AN_STATE_PAGED] + window * layout->page_bytes[AN_STATE_WINDOW] +
           recurrent * layout->page_bytes[AN_STATE_RECURRENT];
}

uint64_t an_state_bytes_for(const an_state_layout *layout, size_t longest_span, size_t tokens) {
    size_t page_tokens = page_tokens_of(layout);
    size_t pages = an_ceil_div(tokens, page_tokens);
    size_t window_pages = 0;
    if (layout->page_bytes[AN_STATE_WINDOW]) {
        /* A step uses its span and the window before it, which at worst begins at a page's last position. */
        size_t positions = (size_t)layout->window - 1 + longest_span;
        window_pages = an_min(pages, 1 + an_ceil_div(positions - 1, page_tokens));
    }
    uint64_t bytes = bytes_of(layout, pages, window_pages, 1);
    return bytes ? bytes : 1;
}

uint64_t an_state_bytes_per_token(const an_state_layout *layout) {
    return layout->page_bytes[AN_STATE_PAGED] / page_tokens_of(layout);
}

static uint64_t idle_bytes(const an_state_cache *cache) {
    return bytes_of(&cache->pool.layout, cache->tree.idle, cache->windows.idle, cache->snapshots.count);
}

/* ---- Eviction ---- */

static void drop_snapshot(an_state_cache *cache, an_snapshot *snapshot) {
    an_snapshots_remove(&cache->snapshots, snapshot);
    an_page_pool_give_back(&cache->pool, AN_STATE_RECURRENT, snapshot->recurrent);
    an_window_release(&cache->windows, &snapshot->window);
    snapshot->node->pins--;
    an_prefix_tree_prune(&cache->tree);
    free(snapshot);
}

static an_snapshot *next_victim(const an_state_cache *cache, const an_snapshot *spared) {
    return an_snapshots_victim(&cache->snapshots, idle_bytes(cache), spared);
}

/* Gives up one cached thing other than `spared`. False if there is none. */
static bool evict(an_state_cache *cache, const an_snapshot *spared) {
    if (!cache->takes_snapshots) return an_prefix_tree_evict(&cache->tree);
    an_snapshot *victim = next_victim(cache, spared);
    if (victim) drop_snapshot(cache, victim);
    return victim != NULL;
}

static void make_room(an_state_cache *cache, an_state_kind kind, const an_snapshot *spared) {
    while (!an_page_pool_has_room(&cache->pool, kind))
        if (!evict(cache, spared)) return;
}

static void trim(an_state_cache *cache) {
    while (idle_bytes(cache) > cache->idle_limit || cache->snapshots.count > AN_MOST_SNAPSHOTS)
        if (!evict(cache, NULL)) return;
}

/* ---- The cache ---- */

void an_state_cache_init(an_state_cache *cache, const an_backend *backend, an_exec *exec, const an_state_layout *layout,
                         uint64_t idle_limit) {
    AN_ASSERT(!layout->page_bytes[AN_STATE_WINDOW] || (layout->window > 0 && layout->page_tokens > 0));
    AN_ASSERT(!layout->page_bytes[AN_STATE_RECURRENT] || backend->commit);
    bool shares = idle_limit >= an_state_bytes_for(layout, 1, 1);
    bool is_only_paged = layout->page_bytes[AN_STATE_PAGED] && bytes_of(layout, 0, 1, 1) == 0;
    *cache = (an_state_cache){.pool = {.backend = backend, .exec = exec, .layout = *layout},
                              .tree = {.pool = &cache->pool, .page_tokens = page_tokens_of(layout), .shares = shares},
                              .windows = {.pool = &cache->pool},
                              .idle_limit = idle_limit,
                              .takes_snapshots = shares && !is_only_paged};
}

void an_state_cache_clear(an_state_cache *cache) {
    while (cache->snapshots.count) drop_snapshot(cache, cache->snapshots.items[0]);
    an_prefix_tree_clear(&cache->tree);
    an_page_pool_shrink(&cache->pool, 0);
}

void an_state_cache_limit(an_state_cache *cache, uint64_t bytes) {
    cache->pool.limit = bytes;
    if (an_state_cache_bytes(cache) <= bytes) return;
    while (cache->pool.used_bytes > bytes)
        if (!evict(cache, NULL)) break;
    an_page_pool_shrink(&cache->pool, bytes);
}

uint64_t an_state_cache_headroom(const an_state_cache *cache) {
    return cache->takes_snapshots ? cache->pool.layout.page_bytes[AN_STATE_RECURRENT] : 0;
}

/* ---- Finding a prefix ---- */

typedef struct {
    size_t branch;         /* where the tokens part from an earlier sequence's, or 0 if they only go on from one */
    size_t length;         /* those whose state can be reused */
    an_prefix_node *node;  /* holds the last of these, or comes after the one that does */
    an_snapshot *snapshot; /* NULL for a cache that takes none */
} prefix;

/* The tokens that a snapshot can give to the sequence that the tree was last searched for. Recurrent state stands at
 * one position. Window state can be cut back as far as the snapshot's first page allows. */
static size_t usable_length(const an_state_cache *cache, const an_snapshot *snapshot) {
    size_t length = an_min(snapshot->node->matched, snapshot->length);
    if (has_kind(cache, AN_STATE_RECURRENT) && length < snapshot->length) return 0;
    if (has_kind(cache, AN_STATE_WINDOW) && an_window_first_page(&cache->windows, length) < snapshot->window.first)
        return 0;
    return length;
}

static prefix find_prefix(const an_state_cache *cache, const an_sequence_state *state, const int32_t *tokens,
                          size_t count) {
    an_prefix_node *longest = an_prefix_tree_search(&cache->tree, state->salt, tokens, count);
    if (!longest) return (prefix){0};
    if (!cache->takes_snapshots) return (prefix){.length = longest->matched, .node = longest};
    bool parts = longest->matched < longest->start + longest->length || longest->children;
    prefix best = {.branch = parts ? longest->matched : 0};
    for (size_t i = 0; i < cache->snapshots.count; i++) {
        an_snapshot *snapshot = cache->snapshots.items[i];
        size_t length = usable_length(cache, snapshot);
        if (length <= best.length) continue;
        best.length = length;
        best.node = snapshot->node;
        best.snapshot = snapshot;
    }
    return best;
}

bool an_state_may_share(const an_state_cache *cache, const an_sequence_state *state, const an_sequence_state *other) {
    bool is_hidden = other->path.tip ? other->path.tip->hidden : !cache->tree.shares;
    return !is_hidden && strcmp(state->salt, other->salt) == 0;
}

size_t an_state_reusable(const an_state_cache *cache, const an_sequence_state *state, const int32_t *tokens,
                         size_t count) {
    return find_prefix(cache, state, tokens, count).length;
}

/* Makes the snapshot that was found one of this sequence's, unless it only shares the first few tokens. */
static bool adopt(an_state_cache *cache, const an_sequence_state *state, const prefix *found) {
    if (!found->snapshot || 2 * found->length <= found->snapshot->length) return false;
    found->snapshot->owner = state->owner;
    an_snapshots_renew(&cache->snapshots, state->owner);
    return true;
}

/* ---- Taking snapshots ---- */

/* Adds one that has no recurrent page yet. It gives NULL if it is not worth having, or if memory ran out: the cache is
 * then only less useful. */
static an_snapshot *add_snapshot(an_state_cache *cache, const an_sequence_state *state, const int32_t *tokens,
                                 size_t length, an_snapshot_place place) {
    if (state->path.tip->hidden) return NULL;
    prefix found = find_prefix(cache, state, tokens, length);
    size_t least_gain = has_kind(cache, AN_STATE_RECURRENT) ? LEAST_GAIN : 1; /* window pages are shared, not copied */
    if (length < found.length + least_gain) {
        (void)adopt(cache, state, &found);
        return NULL;
    }
    size_t pages = an_ceil_div(length, cache->tree.page_tokens);
    size_t window_pages = has_kind(cache, AN_STATE_WINDOW) ? pages - an_window_first_page(&cache->windows, length) : 0;
    uint64_t bytes = bytes_of(&cache->pool.layout, pages, window_pages, 1);
    an_snapshot *snapshot = bytes <= cache->idle_limit ? malloc(sizeof *snapshot) : NULL;
    if (!snapshot) return NULL;
    *snapshot = (an_snapshot){.length = length,
                              .node = an_prefix_tree_ancestor(state->path.tip, length),
                              .window = {.in_snapshot = true},
                              .bytes = bytes,
                              .place = place,
                              .demand = place == AN_SNAPSHOT_BRANCH ? 1 : 0,
                              .owner = state->owner};
    snapshot->node->pins++;
    an_snapshots_add(&cache->snapshots, snapshot);
    if (has_kind(cache, AN_STATE_WINDOW) &&
        an_window_share(&cache->windows, &snapshot->window, &state->window, length, NULL) != ANNEAL_OK) {
        drop_snapshot(cache, snapshot);
        return NULL;
    }
    return snapshot;
}

/* The new snapshot competes for the memory like any other, so it may be the one that goes. */
static void copy_recurrent_page(an_state_cache *cache, an_snapshot *snapshot, const an_sequence_state *state) {
    while (!an_page_pool_has_room(&cache->pool, AN_STATE_RECURRENT)) {
        an_snapshot *victim = next_victim(cache, NULL);
        if (victim == snapshot) break;
        drop_snapshot(cache, victim);
    }
    if (an_page_pool_take(&cache->pool, AN_STATE_RECURRENT, &snapshot->recurrent, NULL) == ANNEAL_OK)
        an_page_pool_copy(&cache->pool, AN_STATE_RECURRENT, snapshot->recurrent, state->recurrent, 0);
    else
        drop_snapshot(cache, snapshot);
}

static void take_snapshot(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens, size_t length,
                          an_snapshot_place place) {
    AN_ASSERT(length == state->length || !has_kind(cache, AN_STATE_RECURRENT));
    state->last_snapshot = length;
    an_snapshot *snapshot = add_snapshot(cache, state, tokens, length, place);
    if (snapshot) copy_recurrent_page(cache, snapshot, state);
    trim(cache);
}

static bool is_worth_a_snapshot(const an_sequence_state *state, size_t length) {
    return length >= state->last_snapshot + LEAST_GAIN;
}

/* Takes those that the last span has reached. While more are planned the sequence is still inside its prompt. */
static void take_due_snapshots(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens) {
    size_t due = 0;
    for (; due < state->planned_count && state->planned[due].length <= state->length; due++) {
        size_t length = state->planned[due].length;
        bool is_possible = length == state->length || !has_kind(cache, AN_STATE_RECURRENT);
        if (is_possible && is_worth_a_snapshot(state, length))
            take_snapshot(cache, state, tokens, length, state->planned[due].place);
    }
    state->planned_count -= due;
    memmove(state->planned, state->planned + due, state->planned_count * sizeof *state->planned);

    bool is_far_from_next = state->planned_count && state->planned[0].length >= state->length + LEAST_GAIN;
    if (is_far_from_next && state->length >= an_max(FIRST_STRIDE, 2 * state->last_snapshot))
        take_snapshot(cache, state, tokens, state->length, AN_SNAPSHOT_STRIDE);
}

void an_state_snapshot(const an_state_cache *cache, an_sequence_state *state, size_t length, an_snapshot_place place) {
    if (!cache->takes_snapshots || length <= state->length) return;
    size_t at = 0;
    while (at < state->planned_count && state->planned[at].length < length) at++;
    if (at < state->planned_count && state->planned[at].length == length) {
        if (place > state->planned[at].place) state->planned[at].place = place;
        return;
    }
    if (at == AN_MOST_PLANNED_SNAPSHOTS) return;
    state->planned_count = an_min(state->planned_count + 1, AN_MOST_PLANNED_SNAPSHOTS);
    memmove(state->planned + at + 1, state->planned + at, (state->planned_count - at - 1) * sizeof *state->planned);
    state->planned[at].length = length;
    state->planned[at].place = place;
}

/* ---- Forking ---- */

/* If there is no room for a copy, the sequence takes the snapshot's own page. */
static an_code fork_recurrent_page(an_state_cache *cache, an_sequence_state *state, an_snapshot *source,
                                   an_error *error) {
    make_room(cache, AN_STATE_RECURRENT, source);
    if (!an_page_pool_has_room(&cache->pool, AN_STATE_RECURRENT)) {
        state->recurrent = source->recurrent;
        source->recurrent = NULL;
        drop_snapshot(cache, source);
        return ANNEAL_OK;
    }
    AN_TRY(an_page_pool_take(&cache->pool, AN_STATE_RECURRENT, &state->recurrent, error));
    an_page_pool_copy(&cache->pool, AN_STATE_RECURRENT, state->recurrent, source->recurrent, 0);
    return ANNEAL_OK;
}

/* A last page that is partly filled is copied, unless making room for the copy has left it to this sequence alone. */
static an_code unshare_last_pages(an_state_cache *cache, an_sequence_state *state, size_t length, an_error *error) {
    if (!an_prefix_tree_can_append(&cache->tree, &state->path, length)) {
        make_room(cache, AN_STATE_PAGED, NULL);
        AN_TRY(an_prefix_tree_unshare(&cache->tree, &state->path, length, error));
    }
    if (!has_kind(cache, AN_STATE_WINDOW)) return ANNEAL_OK;
    while (!an_window_can_append(&cache->windows, &state->window, length))
        if (an_page_pool_has_room(&cache->pool, AN_STATE_WINDOW) || !evict(cache, NULL))
            return an_window_unshare(&cache->windows, &state->window, length, error);
    return ANNEAL_OK;
}

/* It holds all that it shares before it makes room for copies, which may evict the snapshot. */
static an_code fork_prefix(an_state_cache *cache, an_sequence_state *state, const prefix *found, an_error *error) {
    AN_TRY(
        an_prefix_tree_attach(&cache->tree, &state->path, an_prefix_tree_ancestor(found->node, found->length), error));
    if (has_kind(cache, AN_STATE_WINDOW))
        AN_TRY(an_window_share(&cache->windows, &state->window, &found->snapshot->window, found->length, error));
    if (has_kind(cache, AN_STATE_RECURRENT)) AN_TRY(fork_recurrent_page(cache, state, found->snapshot, error));
    return unshare_last_pages(cache, state, found->length, error);
}

an_code an_state_fork(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens, size_t count,
                      an_error *error) {
    AN_ASSERT(!an_state_has_begun(state) && state->length == 0);
    cache->forks++;
    state->owner = cache->forks;
    state->planned_count = 0;
    prefix found = find_prefix(cache, state, tokens, count);
    if (adopt(cache, state, &found)) found.snapshot->demand++;
    an_code code = found.length ? fork_prefix(cache, state, &found, error) : ANNEAL_OK;
    if (code != ANNEAL_OK) {
        an_state_release(cache, state, tokens);
        return code;
    }
    if (cache->takes_snapshots) an_prefix_tree_prune(&cache->tree); /* the node that was copied may have lost its pin */
    state->length = found.length;
    state->last_snapshot = found.length;
    an_state_snapshot(cache, state, found.branch, AN_SNAPSHOT_BRANCH);
    return ANNEAL_OK;
}

/* ---- Steps ---- */

/* A window's pages are still there after the step, so only recurrent state ends a span at a snapshot. */
size_t an_state_span_length(const an_state_cache *cache, const an_sequence_state *state, size_t count) {
    if (!has_kind(cache, AN_STATE_RECURRENT)) return count;
    for (size_t i = 0; i < state->planned_count; i++)
        if (is_worth_a_snapshot(state, state->planned[i].length))
            return an_min(count, state->planned[i].length - state->length);
    return count;
}

static an_code add_pages(an_state_cache *cache, an_sequence_state *state, size_t length, an_error *error) {
    size_t page_tokens = cache->tree.page_tokens;
    while (state->path.count * page_tokens < length) {
        make_room(cache, AN_STATE_PAGED, NULL);
        AN_TRY(an_prefix_tree_grow(&cache->tree, &state->path, state->salt, error));
    }
    if (has_kind(cache, AN_STATE_WINDOW)) {
        while (state->window.end * page_tokens < length) {
            make_room(cache, AN_STATE_WINDOW, NULL);
            AN_TRY(an_window_grow(&cache->windows, &state->window, error));
        }
    }
    if (state->recurrent || !has_kind(cache, AN_STATE_RECURRENT)) return ANNEAL_OK;
    make_room(cache, AN_STATE_RECURRENT, NULL);
    return an_page_pool_take(&cache->pool, AN_STATE_RECURRENT, &state->recurrent, error);
}

an_code an_state_span(an_state_cache *cache, an_sequence_state *state, size_t count, size_t tentative, an_span *out,
                      an_error *error) {
    AN_ASSERT(tentative < count);
    /* Every kind has its pages wherever the path has its nodes, since a failure to add them ends the sequence. */
    size_t length = state->length + count;
    if (length > state->path.count * cache->tree.page_tokens) AN_TRY(add_pages(cache, state, length, error));
    *out = (an_span){.pages = has_kind(cache, AN_STATE_PAGED) ? state->path.pages : NULL,
                     .window_pages = state->window.pages,
                     .recurrent = state->recurrent,
                     .position = (int32_t)state->length,
                     .count = (int32_t)count,
                     .tentative = (int32_t)tentative};
    return ANNEAL_OK;
}

/* Paged and window state forget a rejected draft by writing over it in the next span. */
void an_state_commit(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens, const an_span *span,
                     size_t index, size_t accepted) {
    AN_ASSERT((size_t)span->position == state->length && accepted <= (size_t)span->tentative);
    if (state->recurrent && span->tentative) cache->pool.backend->commit(cache->pool.exec, index, (int32_t)accepted);
    state->length += (size_t)(span->count - span->tentative) + accepted;
    an_prefix_tree_record(&cache->tree, &state->path, tokens, state->length);
    if (state->planned_count) take_due_snapshots(cache, state, tokens);
    if (!has_kind(cache, AN_STATE_WINDOW)) return;
    an_window_slide(&cache->windows, &state->window, state->length);
    trim(cache);
}

/* ---- Ending ---- */

static void empty(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens) {
    an_page_pool_give_back(&cache->pool, AN_STATE_RECURRENT, state->recurrent);
    state->recurrent = NULL;
    an_window_release(&cache->windows, &state->window);
    an_prefix_tree_detach(&cache->tree, &state->path, tokens, state->length);
    state->length = 0;
    state->planned_count = 0;
    if (cache->takes_snapshots) {
        an_prefix_tree_prune(&cache->tree);
        an_snapshots_renew(&cache->snapshots, state->owner);
    }
    trim(cache);
}

void an_state_restore(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens) {
    if (has_kind(cache, AN_STATE_RECURRENT)) empty(cache, state, tokens);
}

/* The last snapshot needs no copy, since it takes the sequence's own recurrent page. */
void an_state_release(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens) {
    bool is_wanted = cache->takes_snapshots && state->length > 0;
    an_snapshot *snapshot = is_wanted ? add_snapshot(cache, state, tokens, state->length, AN_SNAPSHOT_REPLY) : NULL;
    if (snapshot) {
        snapshot->recurrent = state->recurrent;
        state->recurrent = NULL;
    }
    empty(cache, state, tokens);
}
