/* read_source.h: a MIL program and its weights, as requests spell them. */
#pragma once

#include "server/http/exchange.h"
#include "service/programs/program_types.h"

#define AN_COMPUTE_SOURCE_FIELDS "weights backend function output_descriptors"

/* Reads "mil" and AN_COMPUTE_SOURCE_FIELDS. The caller frees `weights`, even after a failure. */
an_code an_compute_read_source(an_exchange *x, const json_t *object, an_program_source *source);
