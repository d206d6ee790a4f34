/* commands.h: the subcommands. Each gets the arguments after its name, ended by NULL, and returns the exit status. */
#pragma once

enum { AN_EXIT_OK = 0, AN_EXIT_FAILURE = 1, AN_EXIT_USAGE = 2 };

int an_run_main(char **arguments);
int an_validate_main(char **arguments);
int an_pull_main(char **arguments);
int an_list_main(char **arguments);
int an_tokenize_main(char **arguments);
int an_bench_main(char **arguments);
