/* split.h: one stage of the pre-tokenizer, which cuts text into pieces at a pattern's matches. */
#pragma once

#include "text/tokenizer/pcre.h"
#include "text/tokenizer/scanners.h"

/* What becomes of the matches, shown for "-" in "a--b". */
typedef enum {
    AN_SPLIT_ISOLATED,             /* a, -, -, b */
    AN_SPLIT_REMOVED,              /* a, b */
    AN_SPLIT_CONTIGUOUS,           /* a, --, b */
    AN_SPLIT_MERGED_WITH_PREVIOUS, /* a-, -, b */
    AN_SPLIT_MERGED_WITH_NEXT,     /* a, -, -b */
} an_split_behavior;

typedef struct {
    const an_piece_scanner *scanner; /* its pieces are kept as they are; if it is NULL, the other fields apply */
    an_pcre *pattern;
    an_split_behavior behavior;
    bool invert; /* the text between the matches takes their part */
} an_split;

/* Takes a piece that is not empty. */
typedef an_code an_split_sink(void *user, const char *piece, size_t length);

/* Gives `sink` the pieces of some valid UTF-8, in order. */
an_code an_split_apply(const an_split *split, an_pcre_matcher *matcher, const char *text, size_t length,
                       an_split_sink *sink, void *user, an_error *error);
