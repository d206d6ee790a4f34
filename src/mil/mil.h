/* mil.h: MIL programs in and out. Reading checks the syntax and resolves names; an_verify checks the rest.
 *
 * An error in a text is printed as ir/diagnostics.h prints it, and is also added to `list`, which may be NULL. */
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
/* A serialised Core ML model that holds an ML program. Blobs are left unbound. */
an_code an_mil_decode(const void *bytes, size_t length, const char *path, an_program **out, an_error *error);

/* A .mil file, an .mlmodelc folder or an .mlpackage folder, with its blobs bound. A blob that cannot be bound is added
 * to `list` and is no failure, so that a program can be shown and linted without its weights; with no list it is. */
an_code an_mil_read(const char *path, an_program **out, an_diagnostics *list, an_error *error);

/* These check each blob's record and point its constant at the payload. Every fault goes to `list`. Files in
 * memory must outlive the program. */
void an_mil_bind_folder(an_program *program, const char *folder, an_diagnostics *list);
void an_mil_bind_memory(an_program *program, const anneal_weight_file *files, size_t count, an_diagnostics *list);

/* Writes the program in the spelling of its `minor_version`, with its `build_info`. Blobs keep their path and record.
 */
an_code an_mil_print(const an_program *program, an_buffer *out, an_error *error);

/* Builds one weight file of every bound blob, and of every long constant whose type the opset allows there, and points
 * their `blob` at their records in the file `name`. Other constants become literals. `out` stays empty if there is
 * nothing to put in it. */
an_code an_mil_merge_weights(an_program *program, const char *name, an_buffer *out, an_error *error);
/* Merges the weights, and writes model.mil and weights/weight.bin into the folder, which is made if need be; and with
 * several functions, the default in metadata.json. */
an_code an_mil_write(an_program *program, const char *folder, an_error *error);
