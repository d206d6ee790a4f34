/* lease_record.h: a lease as JSON. It is all that a front needs to describe the lease and to check its inputs, so that
 * a front never reads the weights. */
#pragma once

#include "base/json.h"
#include "service/programs/program_types.h"

json_t *an_lease_record_write(const an_lease *lease);
/* The lease has one holder, and a program with ports but no backend. */
an_code an_lease_record_read(an_call *call, const json_t *record, an_lease **out);
/* Frees a lease that was read. */
void an_lease_record_free(an_lease *lease);
