/* write.h: a program as a folder, with its weights in one file. */
#pragma once

#include "ir/ir.h"

/* Builds one weight file of every bound blob, and of every long constant whose type the opset allows there, and points
 * their `blob` at their records in the file `name`. Other constants become literals. `out` stays empty if there is
 * nothing to put in it. */
an_code an_mil_merge_weights(an_program *program, const char *name, an_buffer *out, an_error *error);
/* Merges the weights, and writes model.mil and weights/weight.bin into the folder, which is made if need be. With
 * several functions, it also names the default one in metadata.json. */
an_code an_mil_write(an_program *program, const char *folder, an_error *error);
