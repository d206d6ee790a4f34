/* checks.h: what anneal doctor finds out about one backend, in a process of its own. */
#pragma once

#include "cli/console.h"

/* {"backend", "available", "notes", "misses"}, and with a folder "lifecycle". NULL if memory ran out. */
json_t *an_check_backend(const char *backend, const char *folder, const anneal_load_options *options, int32_t requests);

/* lifecycle.c: the figures; whatever is amiss is added to `misses`. */
an_code an_check_lifecycle(const char *folder, const anneal_load_options *options, int32_t requests, json_t *misses,
                           json_t **out, an_error *error);
