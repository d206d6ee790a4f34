/* digest.h: the hub names a file by a hash of its content: SHA-256 for a large one, and git's SHA-1 otherwise. */
#pragma once

#include "hub/name.h"

/* Whether the file has the hash `tag`, whose length says which kind it is. */
an_code an_hub_check_digest(const char *path, const char *tag, bool *matches, an_error *error);
