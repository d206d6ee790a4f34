/* cache.h: the pages of keys and values, both those in use and those kept for later requests.
 *
 * Pages form a tree. Each knows the tokens that it holds and the page before it, and a sequence is a path from a root:
 *
 *     [system prompt]──[... user A]──[reply A]         Full pages are shared, and never written again.
 *                    └─[... user B]──[reply B]         A page where two paths part is copied up to that token.
 *
 * The prefix cache is simply the pages that no sequence uses. They leave from the tips, least recently used first.
 * A root has a salt, and only paths with that salt go through it.
 * One thread at a time may use a cache. */
#pragma once

#include "engine/device.h"

enum { AN_SPARE_PAGES = 4, AN_LONGEST_SALT = 255 };

typedef struct an_node an_node;

/* One sequence's pages. Set the salt, and zero the rest. */
typedef struct {
    char salt[AN_LONGEST_SALT + 1];
    an_page **pages;
    size_t count, capacity;
    an_node *tip;
    size_t length; /* positions that hold valid keys and values */
} an_path;

/* Set the first three fields and zero the rest. */
typedef struct {
    const an_device *device;
    size_t page_limit; /* the most pages of every kind */
    size_t idle_limit; /* the most that no sequence uses; 0 turns sharing off */
    an_node **nodes;   /* parents before their children */
    size_t count, capacity, idle;
    an_node *spares[AN_SPARE_PAGES]; /* empty, but already paid for in page faults */
    size_t spare_count;
    uint64_t clock;
} an_cache;

/* Changes `page_limit`, and frees the pages past it that no path uses. */
void an_cache_limit(an_cache *cache, size_t pages);
/* How many of `tokens` an_cache_attach would find now. */
size_t an_cache_peek(const an_cache *cache, const an_path *path, const int32_t *tokens, size_t count);
/* Starts an empty path with the longest prefix of `tokens` that the cache holds. */
an_code an_cache_attach(an_cache *cache, an_path *path, const int32_t *tokens, size_t count, an_error *error);
/* Adds pages until there is room for `length` positions. The caller keeps all paths together within the limit. */
an_code an_cache_extend(an_cache *cache, an_path *path, size_t length, an_error *error);
/* Declares that the path now holds the first `length` of `tokens`. Nothing beyond is ever given to another. */
void an_cache_record(const an_cache *cache, an_path *path, const int32_t *tokens, size_t length);
/* Empties the path, whose pages stay in the cache as far as there is room. `tokens` are those recorded. */
void an_cache_release(an_cache *cache, an_path *path, const int32_t *tokens);
/* Frees every page that no path uses. The others are never shared again, and go when their paths do. */
void an_cache_clear(an_cache *cache);
