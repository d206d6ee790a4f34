/* state.h: what sequences keep between steps, and the prefix cache. The rest of the engine uses this header alone, and
 * knows nothing of pages or of the kinds of state in backend/state.h.
 *
 * A sequence's state goes through these calls:
 *
 *     fork ──> span ──> the backend's step ──> commit ──> ... ──> release
 *                                         └──> restore, if the step's results cannot be used
 *
 * Paged state can go on from any position, so whatever a released sequence leaves in the prefix tree can be reused.
 * Window and recurrent state can go on only from a snapshot. For a model that has either, the cache is a set of
 * snapshots, and it keeps just the paged state that they need.
 *
 * One thread at a time may use a cache and its states. */
#pragma once

#include "engine/state/snapshots.h"

enum { AN_MOST_PLANNED_SNAPSHOTS = 16 };

/* It points into itself, so it must not move. */
typedef struct {
    an_page_pool pool;
    an_prefix_tree tree;
    an_window_store windows;
    an_snapshot_list snapshots;
    uint64_t idle_limit; /* the most bytes that no running sequence uses */
    bool takes_snapshots;
    uint64_t forks; /* so far */
} an_state_cache;

/* One sequence's state. Set the salt and zero the rest. Of the fields, the engine reads only `length`. */
typedef struct {
    char salt[AN_LONGEST_SALT + 1];
    size_t length; /* the tokens that it stands for */
    an_prefix_path path;
    an_window_table window;
    an_page *recurrent;
    uint64_t owner;       /* what its snapshots know it by */
    size_t last_snapshot; /* the length at which it was forked, or last took one */
    struct {
        size_t length;
        an_snapshot_place place;
    } planned[AN_MOST_PLANNED_SNAPSHOTS]; /* shortest first */
    size_t planned_count;
} an_sequence_state;

/* ---- The cache ---- */

/* `idle_limit` of 0 shares nothing. There is no room for a page until an_state_cache_limit gives some. */
void an_state_cache_init(an_state_cache *cache, const an_backend *backend, an_exec *exec, const an_state_layout *layout,
                         uint64_t idle_limit);
/* Frees all that no running sequence uses. What they hold is never shared again, and goes when they do. */
void an_state_cache_clear(an_state_cache *cache);
/* Sets the most bytes that it may hold, and gives up cached prefixes to get there. The caller keeps the sum of
 * an_state_bytes_for over the running sequences within it. */
void an_state_cache_limit(an_state_cache *cache, uint64_t bytes);
/* All that it holds now. */
static inline uint64_t an_state_cache_bytes(const an_state_cache *cache) {
    return cache->pool.used_bytes + cache->pool.spare_bytes;
}
/* What one step may add to the cache for each sequence, beyond what the sequence itself holds. */
uint64_t an_state_cache_headroom(const an_state_cache *cache);
/* Whether reuse depends on an_state_snapshot. If not, that call does nothing. */
static inline bool an_state_cache_takes_snapshots(const an_state_cache *cache) { return cache->takes_snapshots; }

/* ---- Sizes ---- */

/* The most that a sequence holds on its way to so many tokens, in spans of at most `longest_span`. Never 0. */
uint64_t an_state_bytes_for(const an_state_layout *layout, size_t longest_span, size_t tokens);
/* What each further token adds to a long sequence. */
uint64_t an_state_bytes_per_token(const an_state_layout *layout);
/* How many tokens fit in the bytes that `tokens` need. */
static inline size_t an_state_capacity(const an_state_cache *cache, size_t tokens) {
    return an_round_up(tokens, cache->tree.page_tokens);
}

/* ---- One sequence ---- */

/* Whether it holds anything. If not, it is to be forked before its next span. */
static inline bool an_state_has_begun(const an_sequence_state *state) { return state->path.tip != NULL; }
/* Whether `state` could be forked from what `other` computes. */
bool an_state_may_share(const an_state_cache *cache, const an_sequence_state *state, const an_sequence_state *other);
/* How many of `tokens` an_state_fork would reuse now. */
size_t an_state_reusable(const an_state_cache *cache, const an_sequence_state *state, const int32_t *tokens,
                         size_t count);
/* Starts an empty state from the longest prefix of `tokens` that a cached or running sequence can give. After a
 * failure it is still empty. */
an_code an_state_fork(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens, size_t count,
                      an_error *error);
/* Asks that other sequences can be forked from this one's first `length` tokens, once it has computed them. It is a
 * hint: the snapshot is left out if there is one close before it, or no room. */
void an_state_snapshot(const an_state_cache *cache, an_sequence_state *state, size_t length, an_snapshot_place place);
/* How many of the next `count` tokens one span should take, since a snapshot may need it to end early. At least 1. */
size_t an_state_span_length(const an_state_cache *cache, const an_sequence_state *state, size_t count);
/* Makes room for the next `count` tokens, of which the last `tentative` are a draft, and describes them for a step. */
an_code an_state_span(an_state_cache *cache, an_sequence_state *state, size_t count, size_t tentative, an_span *out,
                      an_error *error);
/* After a step, keeps its span number `index`, with the first `accepted` of the tentative tokens. `tokens` are all of
 * the sequence's. */
void an_state_commit(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens, const an_span *span,
                     size_t index, size_t accepted);
/* Takes the place of a commit, and undoes the span. State that cannot be cut back is emptied instead, so that the next
 * fork takes it from its last snapshot. */
void an_state_restore(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens);
/* Empties the state, which stays in the cache as far as there is room. */
void an_state_release(an_state_cache *cache, an_sequence_state *state, const int32_t *tokens);
