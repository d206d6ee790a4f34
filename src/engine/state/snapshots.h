/* snapshots.h: the places from which window or recurrent state can go on, and the order in which they are given up.
 *
 * The least recently used request's snapshots go first, and of those the least useful. Two rules keep a side request,
 * such as one that writes a title, from emptying the cache:
 *
 *   - A request that has more than half of all the snapshots gives up its own.
 *   - Snapshots that several requests have needed go last, as long as they fill no more than half of the cache. */
#pragma once

#include "engine/state/prefix_tree.h"
#include "engine/state/window.h"

enum { AN_MOST_SNAPSHOTS = 256 };

/* Where a snapshot is taken, from the least useful place to the most. */
typedef enum {
    AN_SNAPSHOT_STRIDE,  /* on the way through a long prompt */
    AN_SNAPSHOT_OPENING, /* after the first message, which is usually the system prompt */
    AN_SNAPSHOT_REPLY,   /* where the sequence ended */
    AN_SNAPSHOT_PROMPT,  /* after the last message */
    AN_SNAPSHOT_BRANCH,  /* where two prompts part */
} an_snapshot_place;

typedef struct {
    size_t length;        /* the tokens that it stands for */
    an_prefix_node *node; /* holds the last of them, and is pinned */
    an_window_table window;
    an_page *recurrent;
    uint64_t bytes; /* of all the pages that it keeps, shared or not */
    an_snapshot_place place;
    size_t demand;  /* the requests that have needed it, apart from the first that computed its tokens */
    uint64_t owner; /* the request that last used it */
} an_snapshot;

/* Start from {0}. */
typedef struct {
    an_snapshot *items[AN_MOST_SNAPSHOTS + 1]; /* least recently used first; a new one is added before another goes */
    size_t count;
} an_snapshot_list;

/* Adds it as the most recently used. */
void an_snapshots_add(an_snapshot_list *list, an_snapshot *snapshot);
void an_snapshots_remove(an_snapshot_list *list, const an_snapshot *snapshot);
/* Makes all of a request's snapshots the most recently used. */
void an_snapshots_renew(an_snapshot_list *list, uint64_t owner);
/* The next to give up, in a cache that holds `cache_bytes`. It is never `spared`, and NULL if there is no other. */
an_snapshot *an_snapshots_victim(const an_snapshot_list *list, uint64_t cache_bytes, const an_snapshot *spared);
