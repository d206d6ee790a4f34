/* regex.h: regular expressions, in the part of ECMA-262's syntax that a finite automaton can follow. */
#pragma once

#include "base/memory.h"

enum { AN_LAST_POINT = 0x10FFFF, AN_LONGEST_PATTERN = 4096 };

typedef struct {
    uint32_t first, last;
} an_regex_range;

typedef enum {
    AN_REGEX_ONE_OF, /* a character in `ranges` */
    AN_REGEX_BOTH,   /* `left`, then `right` */
    AN_REGEX_EITHER,
    AN_REGEX_REPEAT, /* `left`, from `least` to `most` times */
    AN_REGEX_EMPTY,
    AN_REGEX_START,
    AN_REGEX_END,
} an_regex_kind;

typedef struct an_regex {
    an_regex_kind kind;
    const struct an_regex *left, *right;
    uint32_t least, most;         /* `most` is UINT32_MAX for no bound */
    const an_regex_range *ranges; /* ascending, apart, and free of surrogates */
    size_t range_count;
} an_regex;

/* `text` is UTF-8. Lookaround, back-references and the like are ANNEAL_UNSUPPORTED. */
an_code an_regex_parse(an_arena *arena, const char *text, size_t length, const an_regex **out, an_error *error);
/* Any text at all. */
const an_regex *an_regex_anything(void);
