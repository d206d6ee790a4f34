/* compile.h: from a caller's source, through the gate, to a program. This is the service's only way to the compiler.
 *
 * Parsing and compiling must be done in a turn that an_compile_queue_run gives. */
#pragma once

#include "api/program.h"
#include "service/programs/program_types.h"

/* A source, which is parsed only if it must be compiled. Start from {.source}. */
typedef struct an_parsed_source {
    const an_program_source *source;
    an_compilation compilation;
    anneal_weight_file *files;
} an_parsed_source;

/* A `list` of NULL is the service's own. */
an_code an_compile_choose_backends(an_call *call, an_parsed_source *parsed, const char *list);
/* Parses it, if that has not been done. The bounds hold for all that is then done with the program. */
an_code an_compile_parse(an_call *call, an_parsed_source *parsed, an_bounds bounds);
/* Parses it likewise, and compiles it for the first of the chosen backends that takes it. */
an_code an_compile_run(an_call *call, an_parsed_source *parsed, an_bounds bounds, anneal_program **out);
/* Leaves it as if it had not been parsed, with the same backends. */
void an_compile_free(an_parsed_source *parsed);
