/* lexer.h: a template's source as tokens, with white space already trimmed as trim_blocks and lstrip_blocks ask. */
#pragma once

#include "text/jinja/value.h"

typedef enum {
    TOKEN_END, /* of the source, and after any failure */
    TOKEN_TEXT,
    TOKEN_OPEN_PRINT,
    TOKEN_OPEN_BLOCK,
    TOKEN_CLOSE,
    TOKEN_NAME,
    TOKEN_SYMBOL,
    TOKEN_STRING,
    TOKEN_NUMBER,
} jinja_token_kind;

typedef struct {
    jinja_token_kind kind;
    uint32_t line;
    jinja_value spelling;
    jinja_value value; /* of text, a string or a number */
} jinja_token;

typedef struct {
    jinja_run *run;
    jinja_value source;
    size_t at;
    uint32_t line;
    char inside;     /* the tag's second character, or 0 between tags */
    size_t brackets; /* how many are open: `}}` closes the tag only outside them all */
} jinja_lexer;

jinja_lexer an_jinja_lexer(jinja_run *run, const char *source, size_t length);
jinja_token an_jinja_next_token(jinja_lexer *lexer);
