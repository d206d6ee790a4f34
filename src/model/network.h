/* network.h: has a family build its function from a source's tensors. */
#pragma once

#include "model/config.h"
#include "model/source/source.h"

typedef struct {
    an_program *program; /* to be freed. It is whole only if no error was added, and the source is complete. */
    uint64_t parameters;
    bool quantized; /* some weights are stored as integers */
} an_built_network;

/* The config must be usable. Each tensor that is absent, wrong or left over becomes a problem. */
an_built_network an_network_build(const an_model_source *source, const an_config *config, an_problems *problems);
