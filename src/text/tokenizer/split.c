/* split.c: the text is read as a row of segments, each a match or the text between two. A behaviour says which
 * neighbours join, and which segments are dropped. A match may be empty, and it still parts its neighbours. */
#include "text/tokenizer/split.h"

#include "text/tokenizer/unicode.h"

typedef struct {
    const an_split *split;
    const char *text;
    an_split_sink *sink;
    void *user;
    size_t start, end; /* of the piece that is being gathered */
    bool after_match;  /* its last segment is a match */
} gatherer;

static bool joins(an_split_behavior behavior, bool after_match, bool is_match) {
    switch (behavior) {
    case AN_SPLIT_CONTIGUOUS: return after_match == is_match;
    case AN_SPLIT_MERGED_WITH_PREVIOUS: return is_match && !after_match;
    case AN_SPLIT_MERGED_WITH_NEXT: return after_match && !is_match;
    case AN_SPLIT_ISOLATED:
    case AN_SPLIT_REMOVED: break;
    }
    return false;
}

static an_code flush(gatherer *g) {
    size_t start = g->start;
    g->start = g->end;
    bool removed = g->split->behavior == AN_SPLIT_REMOVED && g->after_match;
    if (removed || start == g->end) return ANNEAL_OK;
    return g->sink(g->user, g->text + start, g->end - start);
}

/* The segment runs from the end of the last one to `end`. */
static an_code add_segment(gatherer *g, size_t end, bool matched) {
    bool is_match = matched != g->split->invert;
    if (!joins(g->split->behavior, g->after_match, is_match)) AN_TRY(flush(g));
    g->end = end;
    g->after_match = is_match;
    return ANNEAL_OK;
}

static size_t next_character(const char *text, size_t length, size_t at) {
    if (at == length) return at + 1;
    const char *next = text + at;
    an_utf8_take(&next);
    return (size_t)(next - text);
}

static an_code split_at_matches(gatherer *g, an_pcre_matcher *matcher, size_t length, an_error *error) {
    size_t from = 0, last_end = SIZE_MAX;
    while (from <= length) {
        an_pcre_match match;
        AN_TRY(an_pcre_find(g->split->pattern, matcher, g->text, length, from, &match, error));
        if (!match.found) break;
        /* As in the tokenizers library, an empty match does not count where the last match ended. */
        if (match.end == last_end) {
            from = next_character(g->text, length, from);
            continue;
        }
        if (match.start > g->end) AN_TRY(add_segment(g, match.start, false));
        AN_TRY(add_segment(g, match.end, true));
        from = match.end;
        last_end = match.end;
    }
    if (g->end < length) AN_TRY(add_segment(g, length, false));
    return flush(g);
}

an_code an_split_apply(const an_split *split, an_pcre_matcher *matcher, const char *text, size_t length,
                       an_split_sink *sink, void *user, an_error *error) {
    if (!split->scanner) {
        gatherer g = {.split = split, .text = text, .sink = sink, .user = user};
        return split_at_matches(&g, matcher, length, error);
    }
    for (const char *at = text, *end = text + length; at < end;) {
        const char *piece = at;
        at = an_piece_scanner_next(split->scanner, piece, end);
        AN_TRY(sink(user, piece, (size_t)(at - piece)));
    }
    return ANNEAL_OK;
}
