/* scheduler_internal.h: the batch, which the scheduler's files share. One thread at a time may use it. */
#pragma once

#include "engine/device.h"
#include "engine/sequence.h"

/* A sequence's part of a step. */
typedef struct {
    an_sequence *sequence;
    size_t first_token;
    size_t first_row, rows; /* of logits; a chunk that does not end its prompt has none */
} an_batch_entry;

typedef struct {
    an_device *device;
    an_budget_tenant *tenant;
    an_state_cache cache;
    uint64_t cache_bytes;
    an_sequence *sequences; /* oldest first */
    atomic_bool stopping;   /* any thread may set it, to cancel everything */
    void *scratch;          /* for the sequences' tasks */
    size_t scratch_bytes;

    /* The step being made. Each entry has the span with its index. */
    int32_t *tokens;
    an_batch_entry entries[AN_MAX_ROWS];
    an_span spans[AN_MAX_ROWS];
    an_logits logits[AN_MAX_ROWS];
    size_t token_count, entry_count, row_count;
} an_batch;
