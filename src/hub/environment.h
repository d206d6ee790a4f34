/* environment.h: the variables that Python's client obeys. An empty one counts as unset. */
#pragma once

#include "base/memory.h"
#include "hub/path.h"

/* The value of the first of two variables that is set, or NULL. `second` may be NULL. */
const char *an_hub_variable(const char *first, const char *second);

an_code an_hub_cache_root(an_hub_path *out, an_error *error);
/* With no slash at the end. */
an_code an_hub_endpoint(an_hub_path *out, an_error *error);
/* "Authorization: Bearer ...", or nothing if there is no token. Free it either way. */
an_code an_hub_authorization(an_buffer *out, an_error *error);
/* The name of the variable that forbids requests, or NULL. */
const char *an_hub_offline(void);
/* How many seconds a connection may stay silent. */
long an_hub_timeout(void);
