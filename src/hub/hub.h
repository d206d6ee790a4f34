/* hub.h: models by their Hugging Face names, kept in the cache that Python's client uses too.
 *
 * A name is org/name[@revision]. The cache, the endpoint, the token and offline mode come from the same environment
 * variables as in Python. `error` must not be NULL. */
#pragma once

#include "hub/list.h"
#include "hub/pull.h"
