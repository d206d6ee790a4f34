/* kernels.h: the headers for leased programs together, and two older names that the server uses. */
#pragma once

#include "service/programs/catalog.h"
#include "service/programs/evaluate.h"
#include "service/programs/lease.h"

typedef an_program_source an_source;
typedef struct an_pipeline_wire an_wire;
