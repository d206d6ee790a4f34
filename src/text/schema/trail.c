#include <stdlib.h>

#include "text/schema/matcher.h"

enum { BLOCK_BYTES = 64 << 10 };

typedef struct an_trail_block {
    struct an_trail_block *next;
    size_t size;
    uint64_t data[];
} block;

void *an_trail_take(an_trail *trail, size_t size) {
    struct an_trail_mark *top = &trail->top;
    size = an_round_up(size, sizeof(uint64_t));
    while (!top->block || top->block->size - top->used < size) {
        block **link = top->block ? &top->block->next : &trail->first;
        if (!*link) {
            size_t bytes = an_max(4 * size, BLOCK_BYTES);
            *link = malloc(sizeof(block) + bytes);
            trail->failed |= !*link;
            if (!*link) return NULL;
            **link = (block){.size = bytes};
        }
        *top = (struct an_trail_mark){*link, 0};
    }
    top->used += size;
    return (char *)top->block->data + top->used - size;
}

void an_trail_free(an_trail *trail) {
    for (block *next; trail->first; trail->first = next) {
        next = trail->first->next;
        free(trail->first);
    }
    *trail = (an_trail){0};
}
