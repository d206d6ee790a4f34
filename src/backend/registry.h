/* registry.h: the backends, by name. Finding one loads its libraries, and calls nothing private. */
#pragma once

#include "backend/backend.h"

/* The backends that servers and `doctor` look for. The second list adds the one that differs only for language models.
 */
#define AN_PROGRAM_BACKENDS "cpu,mlx,ane"
#define AN_MODEL_BACKENDS AN_PROGRAM_BACKENDS ",ane-prefill"

/* The backend of that name. One that anneal knows but cannot run here is ANNEAL_UNAVAILABLE, with the reason; an
 * unknown name is ANNEAL_INVALID. */
an_code an_backend_find(const char *name, const an_backend **out, an_error *error);
