/* commands.h: the subcommands. Each gets the arguments after its name, ended by NULL, and returns the exit status. */
#pragma once

enum { AN_EXIT_OK = 0, AN_EXIT_FAILURE = 1, AN_EXIT_USAGE = 2 };

int an_run_main(char **arguments);
int an_validate_main(char **arguments);
int an_pull_main(char **arguments);
int an_list_main(char **arguments);
int an_tokenize_main(char **arguments);
int an_bench_main(char **arguments);
int an_doctor_main(char **arguments);
int an_mil_main(char **arguments);
int an_serve_main(char **arguments);
int an_worker_main(char **arguments);

typedef struct {
    const char *name; /* NULL ends a table */
    int (*main)(char **arguments);
    const char *summary;
} an_command;

typedef struct {
    const char *name; /* what is typed before the command */
    const char *about;
    const an_command *commands;
    const char *more_options; /* further lines of help, or NULL */
} an_command_set;

/* Runs the command that the first argument names, or prints help. */
int an_dispatch(const an_command_set *set, char **arguments);
