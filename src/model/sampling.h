/* sampling.h: the sampling settings in generation_config.json. */
#pragma once

#include "model/fields.h"
#include "model/folder.h"

an_sampling_defaults an_sampling_defaults_read(const an_fields *generation);
