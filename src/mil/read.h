/* read.h: a program from a file or a folder. */
#pragma once

#include "ir/diagnostics.h"

/* Reads a .mil file, an .mlmodelc folder or an .mlpackage folder, and binds its blobs. A blob that cannot be bound is
 * added to `list` and is no failure, so that a program can be shown and linted without its weights. If `list` is NULL,
 * it is a failure. */
an_code an_mil_read(const char *path, an_program **out, an_diagnostics *list, an_error *error);
