#include "text/constraint/schema/format_cache.h"

#include <stdlib.h>

#include "text/constraint/automaton/subsets.h"
#include "text/constraint/schema/format_time.h"

typedef struct an_cached_format {
    struct an_cached_format *next;
    const an_schema_format *format;
    const an_automaton *automaton;
    an_arena arena;
} entry;

static an_code build(an_arena *arena, const an_schema_format *format, const an_automaton **out, an_error *error) {
    int64_t budget = INT64_MAX;
    const an_regex *parsed;
    AN_TRY(an_regex_parse(arena, format->regex, strlen(format->regex), &parsed, error));
    AN_TRY(an_automaton_build(arena, &parsed, 1, &budget, out, error));
    return format->then_time ? an_automaton_then_time(arena, *out, &budget, out, error) : ANNEAL_OK;
}

static void destroy(entry *e) {
    an_arena_free(&e->arena);
    free(e);
}

static const entry *find(const entry *list, const an_schema_format *format) {
    while (list && list->format != format) list = list->next;
    return list;
}

/* Threads that come at once each make one, and the first to finish wins. */
an_code an_format_cache_get(an_format_cache *cache, const an_schema_format *format, const an_automaton **out,
                            an_error *error) {
    entry *first = atomic_load(&cache->first);
    if (!find(first, format)) {
        an_arena scratch = {0};
        entry *made = calloc(1, sizeof *made);
        if (made && build(&scratch, format, out, error) == ANNEAL_OK)
            made->automaton = an_automaton_copy(&made->arena, *out);
        an_arena_free(&scratch);
        if (!made || !made->automaton) {
            if (made) destroy(made);
            return an_no_memory(error);
        }
        made->format = format;
        do made->next = first;
        while (!find(first, format) && !atomic_compare_exchange_strong(&cache->first, &first, made));
        if (find(first, format)) destroy(made);
    }
    *out = find(atomic_load(&cache->first), format)->automaton;
    return ANNEAL_OK;
}

void an_format_cache_free(an_format_cache *cache) {
    for (entry *e = atomic_load(&cache->first), *next; e; e = next) {
        next = e->next;
        destroy(e);
    }
}
