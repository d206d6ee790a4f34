/* formats.h: the values of "format". */
#pragma once

#include "text/constraint/schema/automaton.h"

typedef struct {
    const char *name;
    const char *regex; /* NULL if it says nothing about the text */
    bool then_time;    /* the regex is for what comes before a time of day */
    uint32_t longest;  /* characters; 0 for no bound */
} an_format;

/* NULL if it is unknown. */
const an_format *an_format_named(const char *name);
/* For a text of `before`, and then RFC 3339's full-time. No text of `before` may begin with another. It fails as
 * an_automaton_build does. */
an_code an_automaton_then_time(an_arena *arena, const an_automaton *before, int64_t *budget, const an_automaton **out,
                               an_error *error);
