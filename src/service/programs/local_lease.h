/* local_lease.h: leases of programs that this process compiles. These are entries of ops.h. */
#pragma once

#include "service/programs/compile.h"

an_code an_local_lease_new(an_call *call, an_parsed_source *parsed, const an_lease *replaced, an_lease **out);
an_code an_local_lease_new_unshared(an_call *call, an_parsed_source *parsed, const char *backend, an_lease **out);
void an_local_lease_free(an_lease *lease);
