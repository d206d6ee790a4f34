/* model.h: the Model around a program, and the program's functions. */
#pragma once

#include "ir/ir.h"

/* Reads a serialised Core ML model that holds an ML program. `path` is only for messages. Blobs are left unbound. */
an_code an_mil_decode(const void *bytes, size_t length, const char *path, an_program **out, an_error *error);
