/* local_catalog.h: the catalogs as tables in this process. */
#pragma once

#include "service/programs/program_types.h"

/* Releases every lease in them. */
void an_local_catalogs_close(an_service *service);

/* Entries of ops.h */
an_code an_local_catalog_enter(an_call *call, an_lease *lease, bool *replaced);
an_code an_local_catalog_find(an_call *call, an_catalog catalog, const char *name, an_lease **out);
an_code an_local_catalog_remove(an_call *call, an_catalog catalog, const char *name, bool *found);
an_code an_local_catalog_each(an_call *call, an_catalog catalog, an_lease_visit_fn *visit, void *user);
