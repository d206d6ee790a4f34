/* trail.c: the matcher's memory, and the limits on what it may spend. */
#include <stdlib.h>

#include "text/constraint/schema/matcher.h"

enum { BLOCK_BYTES = 64 << 10 };

typedef struct an_trail_block {
    struct an_trail_block *next;
    size_t size, earlier; /* its own bytes, and those of the blocks before it */
    uint64_t data[];
} block;

static block *add_block(an_trail *trail, size_t size) {
    size_t bytes = an_max(2 * size, BLOCK_BYTES);
    trail->past_limit = trail->bytes + bytes > AN_MOST_TRAIL_BYTES;
    block *made = trail->past_limit ? NULL : malloc(sizeof *made + bytes);
    trail->failed |= !made;
    if (!made) return NULL;
    *made = (block){.size = bytes, .earlier = trail->bytes};
    trail->bytes += bytes;
    return made;
}

void *an_trail_take(an_trail *trail, size_t size) {
    struct an_trail_mark *top = &trail->top;
    size = an_round_up(size, sizeof(uint64_t));
    while (!top->block || top->block->size - top->used < size) {
        block **link = top->block ? &top->block->next : &trail->first;
        if (!*link) *link = add_block(trail, size);
        if (!*link) return NULL;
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

an_code an_trail_check(const an_trail *trail, an_error *error) {
    if (!trail->failed) return ANNEAL_OK;
    if (!trail->past_limit) return an_no_memory(error);
    return an_fail(error, ANNEAL_LIMIT,
                   "the JSON Schema leaves too many branches open at once: following them takes more than %d MiB, or "
                   "more than %d steps for one token",
                   AN_MOST_TRAIL_BYTES >> 20, AN_MOST_TRAIL_WORK);
}

/* ---- Dropping what only earlier states needed ---- */

static size_t bytes_in_use(const an_trail *trail) {
    return trail->top.block ? trail->top.block->earlier + trail->top.used : 0;
}

static void *copy(an_trail *to, const void *from, size_t size) {
    void *room = size ? an_trail_take(to, size) : NULL;
    return room ? memcpy(room, from, size) : NULL;
}

static void move_keys(an_trail *to, const an_key **link) {
    for (an_key *key; *link && (key = copy(to, *link, sizeof *key)); link = &key->earlier) *link = key;
}

static void move_state(an_trail *to, an_json_state *state) {
    state->leaf = copy(to, state->leaf, state->leaf_count * sizeof *state->leaf);
    an_level *level;
    for (const an_level **link = &state->level; *link && (level = copy(to, *link, sizeof *level));
         link = &level->outer) {
        *link = level;
        level->readings = copy(to, level->readings, level->reading_count * sizeof *level->readings);
        move_keys(to, &level->keys);
    }
}

void an_json_checkpoint(an_json_state *state, an_trail *trail) {
    trail->work = 0;
    /* Only once it has doubled, so that copying costs no more than the writing did. */
    if (trail->failed || bytes_in_use(trail) < 2 * trail->kept + BLOCK_BYTES) return;
    an_trail fresh = {0};
    an_json_state moved = state ? *state : (an_json_state){0};
    move_state(&fresh, &moved);
    if (fresh.failed) {
        trail->failed = true;
        trail->past_limit = fresh.past_limit;
        an_trail_free(&fresh);
        return;
    }
    if (state) *state = moved;
    fresh.kept = bytes_in_use(&fresh);
    an_trail_free(trail);
    *trail = fresh;
}
