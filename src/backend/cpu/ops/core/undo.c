#include "backend/cpu/ops/core/undo.h"

#include "backend/cpu/ops/core/copy.h"
#include "base/assert.h"

/* It lies at the start of a chunk of its own, and the old elements follow it. */
typedef struct an_undo_entry {
    struct an_undo_entry *older;
    an_heap_chunk *own;
    an_heap_chunk *changed; /* a state holds it, so it outlives the log */
    an_view part, old;
} an_undo_entry;

bool an_undo_allows(const an_cell *cell, size_t count) {
    const an_heap_chunk *chunk = cell->chunk;
    if (!chunk || chunk->users - chunk->savers != 1) return false;
    /* Past this, one copy of the tensor costs less than the log, and later changes to the copy need no log at all. */
    return !chunk->savers || chunk->logged + count * sizeof(float) <= chunk->size / 2;
}

an_code an_undo_save(an_cpu_context *ctx, const an_cell *cell, const an_view *part) {
    size_t count = an_view_count(part);
    AN_ASSERT(an_undo_allows(cell, count));
    if (!cell->chunk->savers || !count) return ANNEAL_OK;
    an_heap_chunk *own = an_heap_take(&ctx->heap, sizeof(an_undo_entry) + count * sizeof(float), ctx->error);
    if (!own) return ANNEAL_NO_MEMORY;
    an_undo_entry *entry = (void *)own->data;
    *entry = (an_undo_entry){.older = ctx->undo, .own = own, .changed = cell->chunk, .part = *part, .old = *part};
    entry->old.at = (float *)(entry + 1);
    an_view_lay_out(&entry->old, NULL);
    an_copy_view(ctx, entry->old, entry->part);
    if (an_has_stopped(ctx->pace.watch)) {
        an_heap_give(&ctx->heap, own); /* the copy may be incomplete */
        return ANNEAL_CANCELLED;
    }
    cell->chunk->logged += count * sizeof(float);
    ctx->undo = entry;
    return ANNEAL_OK;
}

void an_undo_play_back(an_cpu_context *ctx) {
    an_watch_start(ctx->pace.watch, NULL, NULL);
    for (const an_undo_entry *entry = ctx->undo; entry; entry = entry->older)
        an_copy_view(ctx, entry->part, entry->old);
    an_undo_drop(ctx);
}

void an_undo_drop(an_cpu_context *ctx) {
    while (ctx->undo) {
        const an_undo_entry *entry = ctx->undo;
        ctx->undo = entry->older;
        entry->changed->logged = 0;
        an_heap_give(&ctx->heap, entry->own);
    }
}
