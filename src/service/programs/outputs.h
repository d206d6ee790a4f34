/* outputs.h: counts the outputs that one call holds, against `max_output` and against its caller's memory. */
#pragma once

#include "service/programs/program_types.h"

/* 0 if a size is known only at run time. */
static inline uint64_t an_outputs_known_bytes(const an_type *type) {
    return an_type_is_fixed(type) ? an_type_bytes(type) : 0;
}

/* Makes sure of room for so many more bytes than the call holds. */
an_code an_outputs_reserve(an_call *call, uint64_t bytes);
/* The same for outputs that are about to be made. One whose size depends on the inputs is left for an_outputs_hold. */
an_code an_outputs_expect(an_call *call, const an_items *described);
/* Reserves them, and counts them as held. */
an_code an_outputs_hold(an_call *call, uint64_t bytes);
/* Frees outputs, so that they no longer count. */
void an_outputs_discard(an_call *call, an_items *outputs);
