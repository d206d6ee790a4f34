/* wandb_settings.h: settings as version 0.32 of the `wandb` package finds them. `wandb login --host` and `wandb
 * offline` write to its files, and leave nothing in the environment. */
#pragma once

#include "base/memory.h"

/* Looks for one of the `wandb` package's settings, such as "base_url", wherever that does. `out` stays empty if it is
 * nowhere. It fails if a file that might have it cannot be read. */
an_code an_wandb_setting(const char *name, an_buffer *out, an_error *error);
/* The same in the text of an INI file, or with NULL for `section` in lines of NAME=VALUE. False if it is neither. */
bool an_wandb_find_setting(const char *text, const char *section, const char *name, an_buffer *out);
