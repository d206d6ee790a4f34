/* fake_backend.h: backends that run hash_model.h with any layout of state, and that check the engine's every call.
 *
 * A step knows the text before a span only through the span's pages, and reads all that a real backend would. So a page
 * that is stale, freed, written by another sequence or not rewound changes the logits. Whatever backend/state.h leaves
 * undefined is filled with noise. */
#pragma once

#include "backend/backend.h"

enum { FAKE_COUNT = 2, FAKE_MODEL_BYTES = 100000, FAKE_LONGEST_PAGE = 128 };

typedef struct {
    /* Set by the test */
    an_state_layout layout;
    size_t failing_step, interrupted_step; /* counted from 1; 0 for none */
    size_t failing_page;                   /* the same, for calls of `page_new` */
    /* Counted by the backend */
    size_t steps, tokens, pages_made, copies;
    size_t pages[AN_STATE_KIND_COUNT], most_pages[AN_STATE_KIND_COUNT];
    uint64_t page_bytes;
    bool loaded;
} fake_record;

extern fake_record fakes[FAKE_COUNT];
extern const an_backend fake_backends[FAKE_COUNT];
