/* trail.h: the matcher's memory, and the limits on what it may spend. */
#pragma once

#include "base/memory.h"

enum { AN_MOST_TRAIL_BYTES = 32 << 20, AN_MOST_TRAIL_WORK = 1 << 29 };

struct an_trail_block {
    struct an_trail_block *next;
    size_t size, earlier; /* its own bytes, and those of the blocks before it */
    uint64_t data[];
};

/* Memory that is given back in the reverse order, and the count of what a matcher has spent. Start from {0}. */
typedef struct {
    struct an_trail_block *first;
    struct an_trail_mark {
        struct an_trail_block *block;
        size_t used;
    } top;        /* to rewind, put an earlier one back */
    size_t bytes; /* that it holds */
    size_t kept;  /* by the last checkpoint that moved the state */
    size_t work;  /* since the last checkpoint: a unit for each reading that a byte was tried on */
    bool failed, past_limit;
} an_trail;

/* Moves the top to a block with this much room. False, with `failed` set, if memory ran out or the limit is reached. */
bool an_trail_make_room(an_trail *trail, size_t size);

/* NULL if there is no room to be had. */
static inline void *an_trail_take(an_trail *trail, size_t size) {
    struct an_trail_mark *top = &trail->top;
    size = an_round_up(size, sizeof(uint64_t));
    bool fits = top->block && top->block->size - top->used >= size;
    if (!fits && !an_trail_make_room(trail, size)) return NULL;
    void *room = (char *)top->block->data + top->used;
    top->used += size;
    return room;
}

void an_trail_free(an_trail *trail);
/* Why it has failed, if it has. */
an_code an_trail_check(const an_trail *trail, an_error *error);

/* Whether it has doubled since it was last compacted. Copying what is live then costs no more than writing it did. */
bool an_trail_is_worth_compacting(const an_trail *trail);
/* Takes over the trail to which the live part was copied. If that one has failed, so does this, and gives false. */
bool an_trail_replace(an_trail *trail, an_trail *compacted);
