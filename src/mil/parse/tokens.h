/* tokens.h: spaces, punctuation, words and strings. */
#pragma once

#include "mil/parse/parser.h"

typedef struct {
    const char *text;
    size_t length;
    an_place place;
} an_mil_word;

static inline bool an_parse_ok(const an_mil_parser *p) { return p->fault.code == ANNEAL_OK; }
static inline an_place an_parse_place(const an_mil_parser *p) {
    return (an_place){p->line, an_parse_ok(p) ? (uint32_t)(p->at - p->line_start) + 1 : 0};
}
static inline bool an_mil_word_is(an_mil_word word, const char *text) {
    return an_text_is(word.text, word.length, text);
}
/* How much of a word a message quotes. */
static inline int an_mil_word_shown(an_mil_word word) { return (int)an_min(word.length, 80); }

void an_parse_fail(an_mil_parser *p, an_place place, an_code code, const char *format, ...) AN_PRINTF(4);
/* Fails with "expected WANTED, found ...". */
void an_parse_wanted(an_mil_parser *p, const char *wanted);
/* Zeroed memory in the program's arena, or a copy of `bytes`; NULL after any failure. */
void *an_parse_keep(an_mil_parser *p, const void *bytes, size_t size);

/* Moves on to `to`, and then past spaces and comments. */
void an_parse_move(an_mil_parser *p, const char *to);
static inline bool an_parse_take(an_mil_parser *p, char mark) {
    if (*p->at != mark) return false;
    an_parse_move(p, p->at + 1);
    return true;
}
void an_parse_expect(an_mil_parser *p, char mark);
/* For a list whose opening bracket was taken: whether an item follows. It takes the comma or the closing bracket. */
bool an_parse_more(an_mil_parser *p, char close, size_t items_so_far);
/* `what` says in an error what the word should have been. */
an_mil_word an_parse_word(an_mil_parser *p, const char *what);
void an_parse_keyword(an_mil_parser *p, const char *keyword);
const char *an_parse_string(an_mil_parser *p);
/* Passes over a value that means nothing to anneal, up to the comma or bracket that ends it. */
void an_parse_skip_value(an_mil_parser *p);
