/* program.h: the PROGRAM operand, its diagnostics and its target, for the subcommands of anneal mil. */
#pragma once

#include <stdio.h>

#include "cli/core/option.h"
#include "mil/lint.h"
#include "mil/mil.h"

#define AN_ABOUT_PROGRAM "PROGRAM is a .mil file, an .mlmodelc folder or an .mlpackage folder."

/* The table is for an an_lint_target. */
extern const an_option an_cli_target_options[];

/* Prints each diagnostic with its line and caret, then how many were left out. `program` may be NULL. */
void an_cli_print_diagnostics(FILE *to, const an_diagnostics *list, const an_program *program);

/* Reads PROGRAM without verifying it. Without `need_weights`, a weight that cannot be bound is passed over in silence.
 * With it, everything wrong with the weights goes to standard error, and any error among it is a failure. */
an_code an_cli_open_program(const char *path, bool need_weights, an_program **out, an_error *error);
