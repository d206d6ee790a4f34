/* syntax.h: a command's operands and tables of options, which drive both parsing and --help.
 *
 * An option is --name VALUE or --name=VALUE, anywhere among the operands. After "--" everything is an operand. */
#pragma once

#include "cli/core/option.h"

typedef struct {
    const char *title; /* NULL ends the list of groups */
    const an_option *options;
    size_t offset; /* of the struct that the table is for, in the command's settings */
} an_option_group;

enum { AN_SYNTAX_MAX_OPERANDS = 2, AN_SYNTAX_MAX_GROUPS = 6 };

typedef struct {
    const char *operands[AN_SYNTAX_MAX_OPERANDS + 1]; /* their names, and then NULL */
    size_t required;                                  /* how many of them must be given */
    an_option_group groups[AN_SYNTAX_MAX_GROUPS + 1];
    bool repeats;          /* the first operand may be given any number of times */
    bool from_environment; /* --some-name defaults to $ANNEAL_SOME_NAME */
} an_syntax;

/* Fills `settings`, and `operands` with as many as were given; it must have room for all the arguments. It stops at
 * --help, and sets `*help`. Wrong usage gives ANNEAL_INVALID. */
an_code an_syntax_parse(const an_syntax *syntax, char **arguments, void *settings, const char **operands, bool *help,
                        an_error *error);
bool an_syntax_asks_for_help(const char *argument);
/* `typed` is what reaches the command, such as "anneal run". */
void an_syntax_print_help(const an_syntax *syntax, const char *typed, const char *about);
