/* mil.h: the subcommands of `anneal mil`, and what they share. */
#pragma once

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "mil/lint.h"
#include "mil/mil.h"
#include "service/programs/reports.h"

#define AN_ABOUT_PROGRAM "PROGRAM is a .mil file, an .mlmodelc folder or an .mlpackage folder."

int an_mil_lint_main(char **arguments);
int an_mil_fmt_main(char **arguments);
int an_mil_port_main(char **arguments);
int an_mil_show_main(char **arguments);
int an_mil_run_main(char **arguments);
int an_mil_bench_main(char **arguments);

/* Their fields are an an_target. */
extern const an_option an_target_options[];

/* Prints each diagnostic with its line and caret, then how many were left out. `program` may be NULL. */
void an_print_diagnostics(FILE *to, const an_diagnostics *list, const an_program *program);

/* Reads PROGRAM without verifying it. Without `need_weights`, a weight that cannot be bound is passed over in silence.
 * With it, everything wrong with the weights goes to standard error, and any error among it is a failure. */
an_code an_open_program(const char *path, bool need_weights, an_program **out, an_error *error);

/* dot.c: the function as a Graphviz digraph. */
void an_draw_graph(const an_func *func, an_target target, an_buffer *out);
