/* remote.h: a worker's backends, used over TCP. */
#pragma once

#include "backend/backend.h"

/* For remote:HOST:PORT[/BACKEND]. It checks only the name: nothing connects until a compile. */
an_code an_remote_find(const char *name, const an_backend **out, an_error *error);
static inline bool an_is_remote(const char *name) { return strncmp(name, "remote:", strlen("remote:")) == 0; }
/* Whether a remote backend in the list is the same worker. */
bool an_is_worker_among(const char *name, const char *list);
