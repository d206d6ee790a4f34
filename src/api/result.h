#pragma once

#include "engine/sequence.h"

/* The result of a sequence that has retired. If `seen` is not SIZE_MAX the caller cancelled after that many pieces, and
 * the result holds no more, however far a draft or another reader had taken the reply. */
an_code an_result_new(const an_sequence *sequence, size_t seen, const an_device *device, anneal_result **out,
                      an_error *error);
