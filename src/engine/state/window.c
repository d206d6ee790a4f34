#include "engine/state/window.h"

#include <stdlib.h>

#include "base/assert.h"

typedef struct an_window_page {
    an_page *page;
    size_t sequences, snapshots; /* that hold it */
} an_window_page;

static size_t page_tokens(const an_window_store *store) { return (size_t)store->pool->layout.page_tokens; }
static bool is_idle(const an_window_page *held) { return held->sequences == 0 && held->snapshots > 0; }

static void hold(an_window_store *store, an_window_table *window, size_t index, an_window_page *held) {
    if (is_idle(held)) store->idle--;
    if (window->in_snapshot)
        held->snapshots++;
    else
        held->sequences++;
    if (is_idle(held)) store->idle++;
    window->held[index] = held;
    window->pages[index] = held->page;
}

static void let_go(an_window_store *store, an_window_table *window, size_t index) {
    an_window_page *held = window->held[index];
    window->held[index] = NULL;
    window->pages[index] = NULL;
    if (is_idle(held)) store->idle--;
    if (window->in_snapshot)
        held->snapshots--;
    else
        held->sequences--;
    if (is_idle(held)) store->idle++;
    if (held->sequences || held->snapshots) return;
    an_page_pool_give_back(store->pool, AN_STATE_WINDOW, held->page);
    free(held);
}

static an_code reserve(an_window_table *window, size_t count, an_error *error) {
    if (!an_reserve(&window->pages, &window->page_capacity, count, sizeof(an_page *)) ||
        !an_reserve(&window->held, &window->held_capacity, count, sizeof(an_window_page *)))
        return an_no_memory(error);
    return ANNEAL_OK;
}

static an_code new_page(an_window_store *store, an_window_page **out, an_error *error) {
    an_window_page *held = calloc(1, sizeof *held);
    if (!held) return an_no_memory(error);
    an_code code = an_page_pool_take(store->pool, AN_STATE_WINDOW, &held->page, error);
    if (code == ANNEAL_OK)
        *out = held;
    else
        free(held);
    return code;
}

size_t an_window_first_page(const an_window_store *store, size_t position) {
    size_t earlier = (size_t)store->pool->layout.window - 1;
    return position > earlier ? (position - earlier) / page_tokens(store) : 0;
}

an_code an_window_share(an_window_store *store, an_window_table *to, const an_window_table *from, size_t length,
                        an_error *error) {
    size_t first = an_window_first_page(store, length);
    size_t end = an_ceil_div(length, page_tokens(store));
    AN_ASSERT(to->end == 0 && from->first <= first && end <= from->end);
    AN_TRY(reserve(to, end, error));
    memset(to->pages, 0, first * sizeof(an_page *));
    memset(to->held, 0, first * sizeof(an_window_page *));
    for (size_t i = first; i < end; i++) hold(store, to, i, from->held[i]);
    to->first = first;
    to->end = end;
    return ANNEAL_OK;
}

bool an_window_can_append(const an_window_store *store, const an_window_table *window, size_t length) {
    if (length % page_tokens(store) == 0) return true;
    const an_window_page *last = window->held[window->end - 1];
    return last->sequences == 1 && last->snapshots == 0;
}

an_code an_window_unshare(an_window_store *store, an_window_table *window, size_t length, an_error *error) {
    size_t last = window->end - 1;
    an_window_page *copy = NULL;
    AN_TRY(new_page(store, &copy, error));
    an_page_pool_copy(store->pool, AN_STATE_WINDOW, copy->page, window->pages[last], length % page_tokens(store));
    let_go(store, window, last);
    hold(store, window, last, copy);
    return ANNEAL_OK;
}

an_code an_window_grow(an_window_store *store, an_window_table *window, an_error *error) {
    an_window_page *held = NULL;
    AN_TRY(reserve(window, window->end + 1, error));
    AN_TRY(new_page(store, &held, error));
    hold(store, window, window->end, held);
    window->end++;
    return ANNEAL_OK;
}

void an_window_slide(an_window_store *store, an_window_table *window, size_t position) {
    size_t first = an_window_first_page(store, position);
    AN_ASSERT(first <= window->end);
    for (; window->first < first; window->first++) let_go(store, window, window->first);
}

void an_window_release(an_window_store *store, an_window_table *window) {
    for (size_t i = window->first; i < window->end; i++) let_go(store, window, i);
    free(window->pages);
    free(window->held);
    *window = (an_window_table){.in_snapshot = window->in_snapshot};
}
