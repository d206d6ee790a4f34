/* bind.h: from a BLOBFILE to its payload. A file's records are never read one after another, since some
 * writers miscount and misalign them. */
#pragma once

#include "ir/diagnostics.h"

/* These check each blob's record and point its constant at the payload. Every fault goes to `list`. Files in
 * memory must outlive the program. */
void an_mil_bind_folder(an_program *program, const char *folder, an_diagnostics *list);
void an_mil_bind_memory(an_program *program, const anneal_weight_file *files, size_t count, an_diagnostics *list);
