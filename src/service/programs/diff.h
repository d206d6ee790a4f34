/* diff.h: finds the first operation whose results differ between two backends. */
#pragma once

#include "service/programs/comparison.h"

/* Gives the report that docs/compute-api.md describes. */
an_code an_diff(an_call *call, an_comparison *comparison, json_t **out);
