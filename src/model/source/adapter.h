/* adapter.h: fine-tunings that are stored apart from the weights. anneal does not apply them. */
#pragma once

#include "model/source/directory.h"

#define AN_ADAPTER_CONFIG "adapter_config.json"

/* Adds an error if the folder holds one, and says whether it does. */
bool an_adapter_refuse(const an_model_dir *dir);
