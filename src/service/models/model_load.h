/* model_load.h: loads a model into its entry of the cache, within the memory limit. */
#pragma once

#include "service/models/model_cache_internal.h"

/* Asks the backends how much the model will hold, makes that much room, and loads it on this thread. Nothing is
 * unloaded for a folder that fails validation, or that could never fit. It needs the service's lock, and lets it go for
 * the slow parts. */
an_code an_model_load_cached(an_call *call, an_cached_model *cached);
