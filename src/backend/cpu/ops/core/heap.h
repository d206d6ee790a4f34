/* heap.h: a program's memory, under one limit. Start from {.limit}.
 *
 * Sizes may depend on the inputs' elements, so tensors cannot be laid out ahead. A chunk that is let go is instead the
 * next to be handed out, while it is still in the cache, and an evaluation like the last one allocates nothing. */
#pragma once

#include "base/memory.h"

typedef struct an_heap_chunk {
    float *data; /* aligned to a cache line */
    size_t users;
    size_t savers; /* of the users, those that are states as their callers last saw them */
    size_t logged; /* bytes of it that the undo log has copied */
    size_t size, size_class;
    bool in_demand; /* taken since the last trim */
    struct an_heap_chunk *next;
} an_heap_chunk;

enum { AN_HEAP_CLASSES = 256 };

typedef struct {
    uint64_t limit, bytes;
    bool *passed_limit; /* set when the limit refuses something; may be NULL */
    an_heap_chunk *idle[AN_HEAP_CLASSES];
    an_heap_chunk *kept;
    size_t kept_used;  /* bytes handed out of the first kept chunk */
    size_t kept_total; /* bytes handed out of them all */
} an_heap;

/* Memory that is not zeroed, with one user. Past the limit it gives NULL, with `error` set. */
an_heap_chunk *an_heap_take(an_heap *heap, size_t size, an_error *error);
/* The same, for as long as the heap lasts. */
void *an_heap_keep(an_heap *heap, size_t size, an_error *error);

/* Both accept NULL. */
static inline an_heap_chunk *an_heap_share(an_heap_chunk *chunk) {
    if (chunk) chunk->users++;
    return chunk;
}
void an_heap_give(an_heap *heap, an_heap_chunk *chunk);

/* Frees the idle chunks that were not taken since the last trim, and spares the others, which may be wanted again. */
void an_heap_trim(an_heap *heap);
/* Frees every idle chunk. */
void an_heap_release_idle(an_heap *heap);
/* Every chunk must have been given back. */
void an_heap_free(an_heap *heap);
