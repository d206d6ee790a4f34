/* catalog.h: the leases that callers can find again: by an id that the service made, or by a model's name. */
#pragma once

#include "service/programs/program_types.h"

/* Release `*out` of these two even after a failure. */
an_code an_catalog_create(an_call *call, const an_program_source *source, an_lease **out);
/* A model of that name stays until the new one is ready, and its running evaluations finish. */
an_code an_catalog_register(an_call *call, const char *name, const an_program_source *source, bool *replaced,
                            an_lease **out);
/* Release `*out`. */
an_code an_catalog_find(an_call *call, an_catalog catalog, const char *name, an_lease **out);
an_code an_catalog_remove(an_call *call, an_catalog catalog, const char *name);
/* Calls `visit` on each, oldest first, with no lock held. */
an_code an_catalog_each(an_call *call, an_catalog catalog, an_lease_visit_fn *visit, void *user);
