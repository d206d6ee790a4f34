#include "text/constraint/matcher/trail.h"

#include <stdlib.h>

enum { BLOCK_BYTES = 64 << 10 };

typedef struct an_trail_block block;

static block *add_block(an_trail *trail, size_t size) {
    size_t bytes = an_max(2 * size, BLOCK_BYTES);
    trail->past_limit = trail->bytes + bytes > AN_MOST_TRAIL_BYTES;
    block *made = trail->past_limit ? NULL : malloc(sizeof *made + bytes);
    if (!made) {
        trail->failed = true;
        return NULL;
    }
    *made = (block){.size = bytes, .earlier = trail->bytes};
    trail->bytes += bytes;
    return made;
}

bool an_trail_make_room(an_trail *trail, size_t size) {
    struct an_trail_mark *top = &trail->top;
    while (!top->block || top->block->size - top->used < size) {
        block **link = top->block ? &top->block->next : &trail->first;
        if (!*link) *link = add_block(trail, size);
        if (!*link) return false;
        *top = (struct an_trail_mark){*link, 0};
    }
    return true;
}

void an_trail_free(an_trail *trail) {
    for (block *next; trail->first; trail->first = next) {
        next = trail->first->next;
        free(trail->first);
    }
    *trail = (an_trail){0};
}

an_code an_trail_check(const an_trail *trail, an_error *error) {
    if (!trail->failed) return ANNEAL_OK;
    if (!trail->past_limit) return an_no_memory(error);
    return an_fail(error, ANNEAL_LIMIT,
                   "the JSON Schema leaves too many branches open at once: following them takes more than %d MiB, or "
                   "more than %d steps for one token",
                   AN_MOST_TRAIL_BYTES >> 20, AN_MOST_TRAIL_WORK);
}

static size_t bytes_in_use(const an_trail *trail) {
    return trail->top.block ? trail->top.block->earlier + trail->top.used : 0;
}

bool an_trail_is_worth_compacting(const an_trail *trail) {
    return !trail->failed && bytes_in_use(trail) >= 2 * trail->kept + BLOCK_BYTES;
}

bool an_trail_replace(an_trail *trail, an_trail *compacted) {
    if (compacted->failed) {
        trail->failed = true;
        trail->past_limit = compacted->past_limit;
        an_trail_free(compacted);
        return false;
    }
    an_trail_free(trail);
    *trail = *compacted;
    trail->kept = bytes_in_use(trail);
    return true;
}
