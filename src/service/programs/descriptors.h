/* descriptors.h: what a lease's outputs are called and read as. The bytes are always the program's own. */
#pragma once

#include "service/programs/program_types.h"

/* Fills in the lease's outputs from its program, and from the source's descriptors if it has any. */
an_code an_descriptors_apply(an_call *call, const an_program_source *source, an_lease *lease);
/* Turns an output's type into the one that it is described as, if that is fixed. */
an_code an_descriptors_read_as(an_call *call, const an_item *described, an_type *type);
