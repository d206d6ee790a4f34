/* compile.h: from a program's files or text to an anneal_program, on the first backend that takes it. */
#pragma once

#include "backend/choices.h"
#include "ir/diagnostics.h"

/* A program on its way through the gate. Start from {0}, and fill in `options`, `choices`, `source`, `reading`
 * and perhaps `func`. */
typedef struct {
    anneal_program_options options;
    an_choices choices;
    an_program *source;
    an_diagnostics reading;
    an_func *func;          /* NULL for the one that the options name */
    an_diagnostics linting; /* for the backend last tried */
    an_bounds bounds;       /* for the next of the calls below */
} an_compilation;

/* Fills in `source` and `reading`. The weights must outlive the compilation. */
an_code an_compilation_parse(an_compilation *c, const char *text, size_t length, const anneal_weight_file *weights,
                             size_t weight_count, an_error *error);
/* Compiles on the first backend that takes it. It may be called again with other choices or another function. */
an_code an_compilation_run(an_compilation *c, anneal_program **out, an_error *error);
void an_compilation_free(an_compilation *c);
