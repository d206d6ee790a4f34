#include "engine/state/page_pool.h"

#include "base/assert.h"

/* A sequence has one recurrent page, and it is large, so one spare is enough. */
static size_t most_spares(an_state_kind kind) { return kind == AN_STATE_RECURRENT ? 1 : AN_SPARE_PAGES; }

static an_page *pop_spare(an_page_pool *pool, an_state_kind kind) {
    pool->spare_bytes -= pool->layout.page_bytes[kind];
    pool->spare_counts[kind]--;
    return pool->spares[kind][pool->spare_counts[kind]];
}

an_code an_page_pool_take(an_page_pool *pool, an_state_kind kind, an_page **out, an_error *error) {
    *out = NULL;
    if (!an_page_pool_has_kind(pool, kind)) return ANNEAL_OK;
    if (!an_page_pool_has_room(pool, kind)) return an_fail(error, ANNEAL_NO_MEMORY, "the memory limit leaves no page");
    uint64_t bytes = pool->layout.page_bytes[kind];
    an_page *page = NULL;
    if (pool->spare_counts[kind]) {
        page = pop_spare(pool, kind);
    } else {
        an_page_pool_shrink(pool, pool->limit - bytes);
        AN_TRY(pool->backend->page_new(pool->exec, kind, &page, error));
    }
    pool->used_bytes += bytes;
    *out = page;
    return ANNEAL_OK;
}

void an_page_pool_copy(const an_page_pool *pool, an_state_kind kind, an_page *to, const an_page *from, size_t count) {
    if (to) pool->backend->page_copy(pool->exec, kind, to, from, (int32_t)count);
}

void an_page_pool_give_back(an_page_pool *pool, an_state_kind kind, an_page *page) {
    if (!page) return;
    uint64_t bytes = pool->layout.page_bytes[kind];
    AN_ASSERT(pool->used_bytes >= bytes);
    pool->used_bytes -= bytes;
    if (pool->spare_counts[kind] == most_spares(kind)) {
        pool->backend->page_free(pool->exec, kind, page);
        return;
    }
    pool->spares[kind][pool->spare_counts[kind]++] = page;
    pool->spare_bytes += bytes;
}

void an_page_pool_shrink(an_page_pool *pool, uint64_t bytes) {
    for (int kind = 0; kind < AN_STATE_KIND_COUNT; kind++)
        while (pool->spare_counts[kind] && pool->used_bytes + pool->spare_bytes > bytes)
            pool->backend->page_free(pool->exec, (an_state_kind)kind, pop_spare(pool, (an_state_kind)kind));
}
