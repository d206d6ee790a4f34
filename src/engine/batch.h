/* batch.h: the open sequences, and the steps that advance them together. One thread at a time may use a batch. */
#pragma once

#include "engine/sequence.h"

enum { AN_MAX_ROWS = 64 };

typedef struct {
    an_sequence *sequence;
    size_t first_token, first_row, rows;
} an_entry;

typedef struct {
    an_device *device;
    an_tenant *tenant;
    an_cache cache;
    an_sequence *sequences; /* oldest first */
    atomic_bool stopping;   /* any thread may set it, to cancel everything */
    an_candidate *scratch;
    uint64_t cache_bytes;

    /* The step being made */
    int32_t *tokens;
    an_entry entries[AN_MAX_ROWS];
    an_span spans[AN_MAX_ROWS];
    an_logits logits[AN_MAX_ROWS];
    size_t token_count, entry_count, row_count;
} an_batch;

/* `batch` is zeroed; free it even if this fails. `cache_bytes` of 0 keeps nothing between requests. */
an_code an_batch_init(an_batch *batch, an_device *device, an_tenant *tenant, uint64_t cache_bytes, an_error *error);
/* The batch must hold no sequence. It may be freed twice. */
void an_batch_free(an_batch *batch);

/* The bytes of the pages for so many tokens. Any thread may ask. */
uint64_t an_batch_bytes_for(const an_batch *batch, size_t tokens);
/* Refuses a sequence of this many tokens if it could not run even alone. Any thread may ask. */
an_code an_batch_check_memory(const an_batch *batch, size_t tokens, an_error *error);
/* Takes a list of sequences. */
void an_batch_add(an_batch *batch, an_sequence *sequences);
/* False if no sequence could run. A backend that fails gives way to the next in the list. Other failures are recorded
 * in the sequences that they touch. */
bool an_batch_step(an_batch *batch);
/* Tells the budget what it holds, and gives the number of its pages. */
size_t an_batch_report(an_batch *batch);
/* Moves the sequences that have ended, failed or been cancelled to the front of the list `*done`. */
void an_batch_sweep(an_batch *batch, an_sequence **done);
