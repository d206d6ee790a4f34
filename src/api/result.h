/* result.h: a result is the reply's pieces joined, in one block of memory that depends on nothing else. */
#pragma once

#include "engine/device.h"
#include "engine/generate/generator.h"

/* The result of a generator whose sequence has retired. If `seen` is not SIZE_MAX the caller cancelled after that many
 * pieces, and the result holds no more, however far a draft or another reader had taken the reply. */
an_code an_result_new(const an_generator *generator, size_t seen, const an_device *device, anneal_result **out,
                      an_error *error);
