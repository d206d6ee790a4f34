/* page_pool.h: takes pages from a backend, and keeps their bytes within a limit. */
#pragma once

#include "backend/backend.h"

enum { AN_SPARE_PAGES = 4 };

/* Set the first three fields and zero the rest. */
typedef struct {
    const an_backend *backend;
    an_exec *exec;
    an_state_layout layout;
    uint64_t limit; /* on the two counts below together */
    uint64_t used_bytes, spare_bytes;
    an_page *spares[AN_STATE_KIND_COUNT][AN_SPARE_PAGES]; /* unused, but already paid for in page faults */
    size_t spare_counts[AN_STATE_KIND_COUNT];
} an_page_pool;

static inline bool an_page_pool_has_kind(const an_page_pool *pool, an_state_kind kind) {
    return pool->layout.page_bytes[kind] != 0;
}

/* Whether one more page of this kind is within the limit. */
static inline bool an_page_pool_has_room(const an_page_pool *pool, an_state_kind kind) {
    return !an_page_pool_has_kind(pool, kind) || pool->used_bytes + pool->layout.page_bytes[kind] <= pool->limit;
}

/* The page may hold anything. It is NULL for a kind that the model does not have, and the next two functions then do
 * nothing. */
an_code an_page_pool_take(an_page_pool *pool, an_state_kind kind, an_page **out, an_error *error);
void an_page_pool_copy(const an_page_pool *pool, an_state_kind kind, an_page *to, const an_page *from, size_t count);
void an_page_pool_give_back(an_page_pool *pool, an_state_kind kind, an_page *page);
/* Frees spare pages until the pool holds at most `bytes`, or has none left. */
void an_page_pool_shrink(an_page_pool *pool, uint64_t bytes);
