/* checks.h: what anneal doctor finds out about one backend, in a process of its own. */
#pragma once

#include "base/json.h"

/* {"backend", "available", "notes", "misses"}, and with a folder "lifecycle". NULL if memory ran out. */
json_t *an_doctor_check_backend(const char *backend, const char *folder, const anneal_load_options *options,
                                int32_t requests);
