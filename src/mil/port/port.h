/* port.h: rewrites a program for another version of Apple's MIL, with the same results. */
#pragma once

#include "ir/diagnostics.h"

typedef struct {
    int opset;            /* 16 for program(1.0) with ios16, 18 for program(1.3) with ios18; 0 changes neither */
    const char *function; /* the only one to keep, or NULL */
    bool fp16_io;         /* inputs and outputs that are fp32 become fp16 */
} an_port_options;

/* What cannot be expressed is refused with its place. Changes to a function's inputs and outputs are added to `notes`,
 * a line each. After a failure the program is fit only to be freed. */
an_code an_mil_port(an_program *program, const an_port_options *options, an_buffer *notes, an_error *error);
