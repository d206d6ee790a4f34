/* compare.h: how far a program's outputs differ between two backends, and how fast each is. */
#pragma once

#include "service/programs/comparison.h"

/* Gives the report that docs/compute-api.md describes. */
an_code an_compare(an_call *call, an_comparison *comparison, json_t **out);
