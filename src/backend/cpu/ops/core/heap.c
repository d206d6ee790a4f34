#include "backend/cpu/ops/core/heap.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/assert.h"

enum { LINE = 64, FIRST_KEPT = 64 << 10, HUGE_PAGE = 2 << 20, LARGEST_KEPT = 16 << 20 };

/* Rounds the size up to its class. There are four for each power of two, so a chunk wastes a fifth at most. */
static size_t classify(size_t *size) {
    *size = an_max(*size, 4 * LINE);
    int shift = 61 - __builtin_clzll(*size);
    size_t quarters = an_ceil_div(*size, (size_t)1 << shift);
    *size = quarters << shift;
    return 4 * (size_t)shift + quarters - 4;
}

static void release(an_heap *heap, an_heap_chunk *chunk) {
    heap->bytes -= chunk->size;
    if (chunk->size >= HUGE_PAGE) an_pages_free(chunk->data, chunk->size);
    free(chunk);
}

static void release_idle(an_heap *heap, bool spare_in_demand) {
    for (size_t i = 0; i < AN_HEAP_CLASSES; i++) {
        an_heap_chunk **link = &heap->idle[i];
        while (*link) {
            an_heap_chunk *chunk = *link;
            if (chunk->in_demand && spare_in_demand) {
                chunk->in_demand = false;
                link = &chunk->next;
            } else {
                *link = chunk->next;
                release(heap, chunk);
            }
        }
    }
}

void an_heap_trim(an_heap *heap) { release_idle(heap, true); }

void an_heap_release_idle(an_heap *heap) { release_idle(heap, false); }

static bool has_room(const an_heap *heap, size_t size) { return size <= heap->limit - heap->bytes; }

static an_heap_chunk *allocate(an_heap *heap, size_t size, an_error *error) {
    if (!has_room(heap, size)) an_heap_release_idle(heap);
    if (!has_room(heap, size)) {
        if (heap->passed_limit) *heap->passed_limit = true;
        an_error_set(error, ANNEAL_NO_MEMORY,
                     "the program needs at least %" PRIu64 " bytes of memory, and the limit is %" PRIu64,
                     heap->bytes + size, heap->limit);
        return NULL;
    }
    an_heap_chunk *chunk = malloc(sizeof *chunk + (size < HUGE_PAGE ? size + LINE : 0));
    char *data = NULL;
    if (chunk)
        data = size < HUGE_PAGE ? (char *)(chunk + 1) + -(uintptr_t)(chunk + 1) % LINE : an_pages_alloc(size, true);
    if (!data) {
        free(chunk);
        (void)an_no_memory(error);
        return NULL;
    }
    *chunk = (an_heap_chunk){.data = (float *)(void *)data, .size = size};
    heap->bytes += size;
    return chunk;
}

an_heap_chunk *an_heap_take(an_heap *heap, size_t size, an_error *error) {
    size = an_min(size, SIZE_MAX / 4);
    size_t size_class = classify(&size);
    an_heap_chunk *chunk = heap->idle[size_class];
    if (chunk)
        heap->idle[size_class] = chunk->next;
    else
        chunk = allocate(heap, size, error);
    if (!chunk) return NULL;
    *chunk =
        (an_heap_chunk){.data = chunk->data, .users = 1, .size = size, .size_class = size_class, .in_demand = true};
    return chunk;
}

void an_heap_give(an_heap *heap, an_heap_chunk *chunk) {
    if (!chunk) return;
    AN_ASSERT(chunk->users > 0);
    chunk->users--;
    if (chunk->users) return;
    chunk->next = heap->idle[chunk->size_class];
    heap->idle[chunk->size_class] = chunk;
}

/* Weights share huge pages, so that streaming through them misses the TLB less. */
void *an_heap_keep(an_heap *heap, size_t size, an_error *error) {
    size = an_round_up(an_min(size, SIZE_MAX / 4), LINE);
    heap->kept_total += size;
    if (!heap->kept || heap->kept->size - heap->kept_used < size) {
        size_t usual = heap->kept_total <= FIRST_KEPT
                           ? FIRST_KEPT
                           : an_min(an_round_up(heap->kept_total / 4, HUGE_PAGE), LARGEST_KEPT);
        bool alone = size > usual / 2 || !has_room(heap, usual);
        an_heap_chunk *chunk = allocate(heap, alone ? size : usual, error);
        if (!chunk) return NULL;
        an_heap_chunk **link = alone && heap->kept ? &heap->kept->next : &heap->kept;
        chunk->next = *link;
        *link = chunk;
        if (chunk != heap->kept) return chunk->data;
        heap->kept_used = 0;
    }
    heap->kept_used += size;
    return (char *)heap->kept->data + heap->kept_used - size;
}

void an_heap_free(an_heap *heap) {
    an_heap_release_idle(heap);
    while (heap->kept) {
        an_heap_chunk *chunk = heap->kept;
        heap->kept = chunk->next;
        release(heap, chunk);
    }
}
