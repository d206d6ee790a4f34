/* lifecycle.h: loads, generates and unloads as an app would, watching the answers and the memory. */
#pragma once

#include "base/json.h"

/* Gives the figures. Whatever is amiss is added to `misses`, and is not a failure. */
an_code an_doctor_check_lifecycle(const char *folder, const anneal_load_options *options, int32_t requests,
                                  json_t *misses, json_t **out, an_error *error);
