/* lease.h: a front's leases. Redis keeps the source, a worker compiles it through its own gate, and the front gets back
 * the lease's record. These are entries of ops.h. */
#pragma once

#include "service/programs/compile.h"

an_code an_front_lease_new(an_call *call, an_parsed_source *parsed, const an_lease *replaced, an_lease **out);
an_code an_front_lease_new_unshared(an_call *call, an_parsed_source *parsed, const char *backend, an_lease **out);
void an_front_lease_free(an_lease *lease);
