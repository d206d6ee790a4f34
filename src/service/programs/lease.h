/* lease.h: compiled programs that callers hold. A lease lives until the last of its holders has released it. */
#pragma once

#include "service/programs/program_types.h"

struct an_parsed_source;

/* Compiles the source, unless an equal program is compiled already. The new lease may pass the limits by the one that
 * it is about to replace, which may be NULL. */
an_code an_lease_new(an_call *call, const an_program_source *source, const an_lease *replaced, an_lease **out);
/* Compiles the parsed function as it now stands, which may differ from its text, so no other lease shares it. */
an_code an_lease_new_unshared(an_call *call, struct an_parsed_source *parsed, const char *backend, an_lease **out);
/* With the service's lock held: adds a holder, and gives the lease back. Accepts NULL. */
an_lease *an_lease_hold(an_lease *lease);
/* Accepts NULL. */
void an_lease_release(an_lease *lease);

/* It lasts while the lease is held. */
typedef struct {
    const char *name; /* its id, or its model's name */
    const anneal_program_info *info;
    const an_items *outputs; /* with the caller's descriptors applied */
    uint64_t bytes;
} an_lease_view;

an_lease_view an_lease_describe(const an_lease *lease);
an_lease_stats an_lease_statistics(an_lease *lease);

/* The tensors may have no bytes, and sizes that are not known. */
an_code an_lease_check_inputs(an_call *call, const an_lease *lease, const an_item *inputs, size_t count);
/* Puts an evaluation's time, backend and model in the call and its span. */
void an_lease_note_evaluation(an_call *call, const an_lease *lease, double seconds);
