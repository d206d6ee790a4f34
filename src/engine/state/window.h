/* window.h: the pages of window state, which are freed when the last sequence or snapshot that reads them lets go.
 *
 * With pages of 128 positions and a window of 200, a sequence of 500 tokens and a snapshot at 300 hold:
 *
 *     snapshot    [0..127][128..255][256..383]
 *     sequence                      [256..383][384..511]
 *
 * The page that they share is one page. Only the sequence that made it writes there, and only past the snapshot. */
#pragma once

#include "engine/state/page_pool.h"

/* Set `pool` and zero the rest. */
typedef struct {
    an_page_pool *pool;
    size_t idle; /* pages that only snapshots hold */
} an_window_store;

/* The pages of one sequence or one snapshot. Start from {0}, with `in_snapshot` set for a snapshot's. */
typedef struct {
    bool in_snapshot;
    size_t first, end;            /* it holds the pages with these numbers, and both tables have NULL before `first` */
    an_page **pages;              /* as a span wants them */
    struct an_window_page **held; /* the same, with their counts */
    size_t page_capacity, held_capacity;
} an_window_table;

/* The first page that the token at this position reads. */
size_t an_window_first_page(const an_window_store *store, size_t position);
/* Gives the empty window `to` those pages of `from` that a sequence of `length` tokens goes on from. */
an_code an_window_share(an_window_store *store, an_window_table *to, const an_window_table *from, size_t length,
                        an_error *error);
/* Whether a sequence that was given its pages for `length` tokens may write the next one where it is. */
bool an_window_can_append(const an_window_store *store, const an_window_table *window, size_t length);
/* Makes that so, by copying the last page. */
an_code an_window_unshare(an_window_store *store, an_window_table *window, size_t length, an_error *error);
/* Adds an empty page at the end. */
an_code an_window_grow(an_window_store *store, an_window_table *window, an_error *error);
/* Lets go of the pages that no token from this position on reads. */
void an_window_slide(an_window_store *store, an_window_table *window, size_t position);
/* Lets go of all, which leaves it empty. */
void an_window_release(an_window_store *store, an_window_table *window);
