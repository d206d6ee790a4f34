/* pull.h: from a model's name to its folder, downloading what is needed. */
#pragma once

#include "hub/options.h"

/* The folder for `model`, to be freed: the path itself if it exists, else the cached snapshot of that name, else a
 * fresh download. A snapshot that another tool left partial is completed first. A whole one makes no request. */
an_code an_hub_resolve(const char *model, const an_hub_options *options, char **out, an_error *error);

/* The same from the cache alone, or NULL. */
char *an_hub_find_cached(const char *name);

/* Asks the hub what the name means now, downloads what is missing or damaged, and gives the snapshot's folder. The
 * revision points at the snapshot only once that has passed validation. */
an_code an_hub_pull(const char *name, const an_hub_options *options, char **out, an_error *error);
