/* editor.h: reads messages from a terminal, with line editing and history. */
#pragma once

#include "base/error.h"

typedef struct an_editor an_editor;

an_code an_editor_new(an_editor **out, an_error *error);
void an_editor_free(an_editor *editor);
/* The next message, which lives until the next call, or NULL after Ctrl-D. Ctrl-C drops what was typed and gives an
 * empty one. Pasted lines stay one message. */
an_code an_editor_read(an_editor *editor, const char **out, an_error *error);
