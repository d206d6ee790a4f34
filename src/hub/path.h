/* path.h: paths held by value, and the few changes that the cache makes to the file system. */
#pragma once

#include "base/file.h"

typedef struct {
    char text[4096];
} an_hub_path;

/* Fails rather than cut a path short. No argument may point into `out`. */
an_code an_hub_path_format(an_hub_path *out, an_error *error, const char *format, ...) AN_PRINTF(3);
/* The size of the regular file that `path` is or links to, or -1. */
int64_t an_hub_path_size(const an_hub_path *path);

/* Each makes the folders above `path`, and replaces it in one step: a reader sees the old or the new. */
an_code an_hub_path_write(const an_hub_path *path, const char *text, an_error *error);
an_code an_hub_path_link(const an_hub_path *path, const char *target, an_error *error);
