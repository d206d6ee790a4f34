/* own_folders.h: where anneal keeps its files: in $ANNEAL_HOME, or else in the folders that the system has for that. */
#pragma once

#include "base/error.h"

/* The path, to be freed, of something that anneal can make again. */
an_code an_state_path(const char *name, char **out, an_error *error);
/* The same for what the user chose, which must outlast a cleared cache. */
an_code an_config_path(const char *name, char **out, an_error *error);
