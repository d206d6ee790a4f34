/* boundary.h: rewrites that change a function's inputs and outputs. */
#pragma once

#include "ir/ir.h"

/* Both add a line to `notes` for each change. */

/* Makes each state an input, and its next value an output. */
an_code an_port_states(an_func *func, an_buffer *notes, an_error *error);
/* Makes the inputs and outputs that are fp32 fp16. */
an_code an_port_fp16_io(an_func *func, an_buffer *notes, an_error *error);
