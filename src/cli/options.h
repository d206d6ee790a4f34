/* options.h: a command declares its options in a table, which drives both parsing and --help.
 *
 * An option is --name VALUE or --name=VALUE, anywhere among the operands. After "--" everything is an operand. */
#pragma once

#include "base/memory.h"

typedef struct an_option an_option;
struct an_option {
    const char *name;  /* without the dashes; NULL ends a table */
    const char *value; /* what --help calls the value; NULL for a switch */
    const char *help;
    /* Stores `text` in `field`, or fails with a message of the form "expected ...". */
    an_code (*read)(const an_option *option, const char *text, void *field, an_error *error);
    size_t offset;    /* of the field, in the group's struct */
    double low, high; /* a number's range */
};

an_code an_read_switch(const an_option *option, const char *text, void *field, an_error *error); /* bool */
an_code an_read_string(const an_option *option, const char *text, void *field, an_error *error); /* const char * */
an_code an_read_int32(const an_option *option, const char *text, void *field, an_error *error);
an_code an_read_int64(const an_option *option, const char *text, void *field, an_error *error);
an_code an_read_float(const an_option *option, const char *text, void *field, an_error *error);
/* A uint64_t, written as a number of bytes with an optional unit: 800M, 1.5GiB. */
an_code an_read_bytes(const an_option *option, const char *text, void *field, an_error *error);

typedef struct {
    const char *title; /* NULL ends the list of groups */
    const an_option *options;
    void *fields;
} an_option_group;

enum { AN_MAX_OPERANDS = 2, AN_MAX_GROUPS = 6 };

typedef struct {
    const char *command;
    const char *about;
    const char *operands[AN_MAX_OPERANDS]; /* their names */
    size_t required;                       /* how many of them must be given */
    an_option_group groups[AN_MAX_GROUPS];
    bool repeats;          /* the first operand may be given any number of times */
    bool from_environment; /* --some-name defaults to $ANNEAL_SOME_NAME */
} an_syntax;

/* Fills the groups' fields, and `operands` with as many as were given: if they repeat, it needs room for all
 * the arguments. Returns false if the command should end with
 * `*status`, because help or a complaint has been printed. */
bool an_parse_arguments(const an_syntax *syntax, char **arguments, const char **operands, int *status);

/* Complains about how a command was used, and returns the exit status for that. */
int an_usage_error(const char *command, const char *format, ...) AN_PRINTF(2);
