/* print.h: the one printer of MIL text. It follows the layout of Apple's compiler. */
#pragma once

#include "ir/ir.h"

/* Writes the program in the spelling of its `minor_version`, with its `build_info`. Each blob keeps its path and the
 * offset of its record. */
an_code an_mil_print(const an_program *program, an_buffer *out, an_error *error);
