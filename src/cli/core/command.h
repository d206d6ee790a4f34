/* command.h: a command is a declaration: its syntax, its settings and the function that does its work. Parsing, help,
 * complaints about usage and the exit status are the same for all, and are done here. */
#pragma once

#include "cli/core/syntax.h"

enum { AN_EXIT_OK = 0, AN_EXIT_FAILURE = 1, AN_EXIT_USAGE = 2 };

typedef struct an_command an_command;

/* One run of a command. */
typedef struct {
    const an_command *command;
    char **arguments;      /* all after the command's name, and then NULL */
    const char **operands; /* those that were given, and NULL for each of the others */
    void *settings;        /* filled in from the defaults, the environment and the options */

    /* For `run` to set */
    bool misused;     /* its failure is wrong usage */
    bool found_fault; /* it did its work, and its result, which it has printed, calls for the exit status 1 */
} an_invocation;

struct an_command {
    const char *name;
    const char *summary; /* one line, for the list of commands */
    const char *about;   /* for its own help */

    /* Either it picks one of these, of which the last is NULL... */
    const an_command *const *commands;
    const char *more_help; /* further lines for their list of options, or NULL */

    /* ...or it does something itself. */
    an_syntax syntax;
    size_t settings_size;                  /* they start as zeros */
    void (*set_defaults)(void *settings);  /* may be NULL */
    void (*free_settings)(void *settings); /* frees what they point to, even if `run` was not called; may be NULL */
    an_code (*run)(an_invocation *call, an_error *error);
};

/* Gives the exit status. `arguments` are those after the command's name, ended by NULL. */
int an_command_main(const an_command *command, char **arguments);

/* Fails as wrong usage. */
an_code an_command_misuse(an_invocation *call, const char *complaint, an_error *error);
