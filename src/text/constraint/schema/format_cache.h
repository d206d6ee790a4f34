/* format_cache.h: the formats' automata, each made when it is first needed, since that takes milliseconds. Any number
 * of threads may share one. */
#pragma once

#include <stdatomic.h>

#include "text/constraint/automaton/automaton.h"
#include "text/constraint/schema/formats.h"

/* Start from {0}. */
typedef struct an_format_cache {
    _Atomic(struct an_cached_format *) first;
} an_format_cache;

/* It lasts as long as the cache. */
an_code an_format_cache_get(an_format_cache *cache, const an_schema_format *format, const an_automaton **out,
                            an_error *error);
void an_format_cache_free(an_format_cache *cache);
