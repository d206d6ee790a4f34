/* input.h: standard input, as text. */
#pragma once

#include "base/memory.h"

/* All of standard input, which must be UTF-8. `out->data` is never NULL on success; free it either way. */
an_code an_cli_read_input(an_buffer *out, an_error *error);
/* The same as a C string: without a byte order mark, and refused if a zero byte would end it early. */
an_code an_cli_read_input_string(an_buffer *out, an_error *error);
