/* parser.h: what the parts of an_mil_parse share.
 *
 * The first failure sticks and moves the cursor to an empty text, where every loop ends. So the grammar is written
 * plainly, and only what could be NULL is checked. */
#pragma once

#include "ir/diagnostics.h"
#include "mil/scope.h"

typedef struct {
    const char *at; /* the next token; the text ends with a zero */
    const char *end, *line_start;
    uint32_t line;
    an_program *program;
    an_func *func;
    an_scope scope;
    an_error fault;
    an_place fault_place;
} an_parser;

typedef struct {
    const char *text;
    size_t length;
    an_place place;
} an_word;

/* ---- tokens.c ---- */

static inline bool an_parse_ok(const an_parser *p) { return p->fault.code == ANNEAL_OK; }
static inline an_place an_parse_place(const an_parser *p) {
    return (an_place){p->line, an_parse_ok(p) ? (uint32_t)(p->at - p->line_start) + 1 : 0};
}
static inline bool an_word_is(an_word word, const char *text) { return an_text_is(word.text, word.length, text); }
/* How much of a word a message quotes. */
static inline int an_word_shown(an_word word) { return (int)an_min(word.length, 80); }

void an_parse_fail(an_parser *p, an_place place, an_code code, const char *format, ...) AN_PRINTF(4);
/* Fails with "expected WANTED, found ...". */
void an_parse_wanted(an_parser *p, const char *wanted);
/* Zeroed memory in the program's arena, or a copy of `bytes`; NULL after any failure. */
void *an_parse_keep(an_parser *p, const void *bytes, size_t size);

/* Moves on to `to`, and then past spaces and comments. */
void an_parse_move(an_parser *p, const char *to);
static inline bool an_parse_take(an_parser *p, char mark) {
    if (*p->at != mark) return false;
    an_parse_move(p, p->at + 1);
    return true;
}
void an_parse_expect(an_parser *p, char mark);
/* For a list whose opening bracket was taken: whether an item follows. It takes the comma or the closing bracket. */
bool an_parse_more(an_parser *p, char close, size_t items_so_far);
/* `what` says in an error what the word should have been. */
an_word an_parse_word(an_parser *p, const char *what);
void an_parse_keyword(an_parser *p, const char *keyword);
const char *an_parse_string(an_parser *p);
/* Passes over a value that means nothing to anneal, up to the comma or bracket that ends it. */
void an_parse_skip_value(an_parser *p);

/* ---- numbers.c ---- */

double an_parse_real(an_parser *p);
/* An integer of a type, as its bits. */
uint64_t an_parse_integer(an_parser *p, an_dtype dtype);

/* ---- values.c ---- */

/* The type that begins with `first`, which was just taken. */
an_type an_parse_type(an_parser *p, an_word first);
/* The brackets that follow a type, with a literal or a blob in them. */
an_data an_parse_constant(an_parser *p, const an_type *type, an_place place);

/* ---- attributes.c ---- */

void an_parse_program_attributes(an_parser *p);
/* Those of `p->func`, whose inputs are in scope. */
void an_parse_function_attributes(an_parser *p);
