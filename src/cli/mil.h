/* mil.h: the subcommands of `anneal mil`, and what they share. */
#pragma once

#include <stdio.h>

#include "ir/diagnostics.h"

#define AN_ABOUT_PROGRAM "PROGRAM is a .mil file, an .mlmodelc folder or an .mlpackage folder."

int an_mil_lint_main(char **arguments);
int an_mil_fmt_main(char **arguments);
int an_mil_port_main(char **arguments);
int an_mil_show_main(char **arguments);
int an_mil_run_main(char **arguments);
int an_mil_bench_main(char **arguments);

/* Prints each diagnostic with its line and caret, then how many were left out. `program` may be NULL. */
void an_print_diagnostics(FILE *to, const an_diagnostics *list, const an_program *program);

/* Reads PROGRAM without verifying it. Without `need_weights`, a weight that cannot be bound is passed over in silence.
 * With it, everything wrong with the weights goes to standard error, and any error among it is a failure. The caller
 * prints `error`, as with an_exit_status. */
an_code an_open_program(const char *path, bool need_weights, an_program **out, an_error *error);
