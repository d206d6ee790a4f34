/* state.h: what a sequence keeps between steps, as the engine and a backend share it.
 *
 * A function declares each state's kind (ir/type.h). The backend gathers all the states of one kind into pages, in any
 * layout, and holds their memory. The engine decides who owns each page.
 *
 *     paged       [0..127][128..255][256..     every position is kept, `page_tokens` to a page
 *     window              [128..255][256..     the same, but pages that lie wholly before the window are not read
 *     recurrent                          [*]   one page, which stands for the whole sequence up to one position */
#pragma once

#include "ir/type.h"

typedef struct an_page an_page;

typedef struct {
    int32_t page_tokens;                      /* consecutive positions in a paged or window page */
    int32_t window;                           /* the widest: a token reads itself and `window` - 1 before it */
    uint64_t page_bytes[AN_STATE_KIND_COUNT]; /* 0 for a kind that the function does not declare */
} an_state_layout;

/* Consecutive tokens of one sequence, and its pages of each kind that the function declares. Spans of one step never
 * write a page that another uses.
 *
 * Paged and window pages hold the earlier positions, and the step writes these there, over whatever they held. The
 * recurrent page stands at `position`; at 0 it is not read, and the state begins as zeros. The step moves it past all
 * but the last `tentative` tokens, and the backend's `commit` then moves it past those of them that were accepted.
 * After a step that fails or is interrupted, the span's own positions and the recurrent page are undefined. */
typedef struct {
    an_page *const *pages;        /* pages[i] holds positions from i * page_tokens, up to the span's last token */
    an_page *const *window_pages; /* likewise; one that ends before the first token's window may be NULL */
    an_page *recurrent;
    int32_t position;
    int32_t count;
    int32_t tentative; /* drafted tokens, at the end; fewer than `count`, and fewer than the step's `max_rows` */
} an_span;
