/* lease_limits.h: the limits on the number of leases, and on their memory. */
#pragma once

#include "service/programs/lease_internal.h"

/* Counts one more lease against `max_kernels`. It may pass the limit by one if it is about to replace another. */
an_code an_lease_limits_count(an_call *call, bool replaces);
/* Counts the lease's state, even if it then fails because all leases pass `kernel_memory`. What `replaced` holds is
 * left out of the sum; it may be NULL. */
an_code an_lease_limits_count_state(an_call *call, an_lease *lease, const an_lease *replaced);
/* Undoes both. */
void an_lease_limits_uncount(const an_lease *lease);
/* After an evaluation: counts the memory that the backend has kept for the next one, or has it freed if all programs
 * together keep more than `kernel_memory`. */
void an_lease_limits_count_working_memory(const an_lease *lease);
