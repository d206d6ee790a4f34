/* heap.h: a program's memory, under one limit. Start from {.limit}.
 *
 * Sizes may depend on the inputs' elements, so tensors cannot be laid out ahead. A chunk that is let go is instead the
 * next to be handed out, while it is still in the cache, and an evaluation like the last one allocates nothing. */
#pragma once

#include "base/memory.h"

typedef struct an_chunk {
    float *data; /* aligned to a cache line */
    size_t users;
    size_t size, size_class;
    bool in_demand; /* taken since the last trim */
    struct an_chunk *next;
} an_chunk;

enum { AN_SIZE_CLASSES = 256 };

typedef struct {
    uint64_t limit, bytes;
    bool *passed_limit; /* set when the limit refuses something; may be NULL */
    an_chunk *idle[AN_SIZE_CLASSES];
    an_chunk *kept;
    size_t kept_used, kept_total; /* of the newest kept chunk; of all */
} an_heap;

/* Memory that is not zeroed, with one user. These give NULL, with `error` set, past the limit. */
an_chunk *an_heap_take(an_heap *heap, size_t size, an_error *error);
/* The same, for as long as the heap lasts. */
void *an_heap_keep(an_heap *heap, size_t size, an_error *error);

/* Both accept NULL. */
static inline an_chunk *an_chunk_share(an_chunk *chunk) {
    if (chunk) chunk->users++;
    return chunk;
}
void an_heap_give(an_heap *heap, an_chunk *chunk);

/* Frees the idle chunks that were not taken since the last trim. */
void an_heap_trim(an_heap *heap);
/* Every chunk must have been given back. */
void an_heap_free(an_heap *heap);
