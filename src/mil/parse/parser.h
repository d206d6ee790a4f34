/* parser.h: the state that the parts of an_mil_parse share.
 *
 * The first failure is kept, and moves the cursor to the end of the text, where every loop ends. So the grammar is
 * written with no checks for failure, except where a result could be NULL. */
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
} an_mil_parser;
