/* program.h: MIL text into a program.
 *
 * An error is printed as ir/diagnostics.h prints it, and is also added to `list`, which may be NULL. */
#pragma once

#include "ir/diagnostics.h"

enum { AN_LONGEST_MIL = 256 << 20 };

/* The key that names the default function: in a folder's metadata.json, and in the buildInfo of a text that anneal
 * printed, since a text may travel without its folder. */
#define AN_DEFAULT_FUNCTION "defaultFunctionName"

/* Text in either spelling, which is copied. `path` is only for messages. Blobs are left unbound. The program keeps the
 * bounds. */
an_code an_mil_parse_within(an_bounds bounds, const char *text, size_t length, const char *path, an_program **out,
                            an_diagnostics *list, an_error *error);
/* The same with no bounds. */
an_code an_mil_parse(const char *text, size_t length, const char *path, an_program **out, an_diagnostics *list,
                     an_error *error);
