/* parallel.h: a loop over items, divided among the threads. */
#pragma once

#include "base/pool.h"

typedef void (*an_parallel_fn)(void *context, size_t from, size_t to, an_pace pace);

/* Runs `work` over the ranges that `count` items fall into: several, on the pool, if they are worth it. `cost` is that
 * of an item, in elements moved. The pool's watch can stop it between two ranges, which are short unless a single item
 * is long: `work` must pace itself within such an item. */
void an_parallel_for(an_pool *pool, size_t count, size_t cost, an_parallel_fn work, void *context);
