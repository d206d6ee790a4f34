#include "engine/state/snapshots.h"

#include "base/assert.h"

/* One later request is only a conversation going on. A second shows that the prefix is common. */
static bool is_popular(const an_snapshot *snapshot) { return snapshot->demand >= 2; }

static bool is_less_useful(const an_snapshot *a, const an_snapshot *b) {
    if (is_popular(a) != is_popular(b)) return is_popular(b);
    return a->place != b->place ? a->place < b->place : a->length < b->length;
}

void an_snapshots_add(an_snapshot_list *list, an_snapshot *snapshot) {
    AN_ASSERT(list->count < AN_COUNT(list->items));
    list->items[list->count++] = snapshot;
}

void an_snapshots_remove(an_snapshot_list *list, const an_snapshot *snapshot) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] != snapshot) list->items[kept++] = list->items[i];
    AN_ASSERT(kept + 1 == list->count);
    list->count = kept;
}

void an_snapshots_renew(an_snapshot_list *list, uint64_t owner) {
    an_snapshot *owned[AN_COUNT(list->items)];
    size_t owned_count = 0, other_count = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i]->owner == owner)
            owned[owned_count++] = list->items[i];
        else
            list->items[other_count++] = list->items[i];
    }
    memcpy(list->items + other_count, owned, owned_count * sizeof(an_snapshot *));
}

/* Lists those that may go, most recently used first: all but `spared` and the popular ones that fit in `room`. */
static size_t list_unprotected(const an_snapshot_list *list, uint64_t room, const an_snapshot *spared,
                               an_snapshot **out) {
    size_t count = 0;
    for (size_t i = list->count; i > 0; i--) {
        an_snapshot *snapshot = list->items[i - 1];
        if (is_popular(snapshot) && snapshot->bytes < room)
            room -= snapshot->bytes;
        else if (snapshot != spared)
            out[count++] = snapshot;
    }
    return count;
}

static bool has_more_than_half(const an_snapshot_list *list, uint64_t owner) {
    size_t owned = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i]->owner == owner) owned++;
    return 2 * owned > list->count;
}

an_snapshot *an_snapshots_victim(const an_snapshot_list *list, uint64_t cache_bytes, const an_snapshot *spared) {
    an_snapshot *candidates[AN_COUNT(list->items)];
    size_t count = list_unprotected(list, cache_bytes / 2 + 1, spared, candidates);
    if (!count) count = list_unprotected(list, 0, spared, candidates);
    if (!count) return NULL;
    an_snapshot *newest = candidates[0];
    an_snapshot *victim = has_more_than_half(list, newest->owner) ? newest : candidates[count - 1];
    for (size_t i = 0; i < count; i++)
        if (candidates[i]->owner == victim->owner && is_less_useful(candidates[i], victim)) victim = candidates[i];
    return victim;
}
