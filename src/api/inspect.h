/* inspect.h: a model as text. The folder opened with no error, and its weight files are still open. Neither function
 * reads a weight matrix whole. */
#pragma once

#include "model/folder.h"

/* Adds the model's function, as it is built and before any pass, in MIL text with anneal's additions. A weight is shown
 * as a BLOBFILE that has its file's name and the offset of its first byte. */
an_code an_inspect_ir(const an_folder *folder, an_buffer *out, an_error *error);
/* Adds the instructions that the CPU would run for each step, one a line. */
an_code an_inspect_plan(const an_folder *folder, anneal_weights weights, an_buffer *out, an_error *error);
